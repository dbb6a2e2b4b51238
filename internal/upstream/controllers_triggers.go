package upstream

import (
	"crypto/tls"
	"slices"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	batchv1 "k8s.io/api/batch/v1"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	migrationv1 "k8s.io/api/storagemigration/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/util/feature"
	"k8s.io/kubernetes/cmd/kube-controller-manager/names"
	"k8s.io/kubernetes/pkg/controller/apis/config"
	signerconfig "k8s.io/kubernetes/pkg/controller/certificates/signer/config"
	"k8s.io/kubernetes/pkg/features"
)

// trigger describes objects that give a controller work.
type trigger struct {
	resource schema.GroupVersionResource
	matches  func(object any) bool
	// resync is the period that the controller will ask for. An informer accepts a short one only before it runs.
	resync time.Duration
}

func every(version schema.GroupVersion, resource string) trigger {
	return trigger{resource: version.WithResource(resource), matches: func(any) bool { return true }}
}

func some[T any](version schema.GroupVersion, resource string, matches func(T) bool) trigger {
	return trigger{resource: version.WithResource(resource), matches: func(object any) bool { return matches(object.(T)) }}
}

// controllerTriggers lists the controllers that have nothing to do until one of their triggers matches an object. The
// triggers include what a controller cleans up after the last object of its own kind is gone. A controller that is
// not listed starts at once.
func controllerTriggers(settings *config.KubeControllerManagerConfiguration) map[string][]trigger {
	core, apps, batch := corev1.SchemeGroupVersion, appsv1.SchemeGroupVersion, batchv1.SchemeGroupVersion
	certificates, storage := certificatesv1.SchemeGroupVersion, storagev1.SchemeGroupVersion
	jobs, requests := every(batch, "jobs"), every(certificates, "certificatesigningrequests")
	claims, volumes := every(core, "persistentvolumeclaims"), every(core, "persistentvolumes")
	resourceClaims := every(resourcev1.SchemeGroupVersion, "resourceclaims")
	tokens := some(core, "secrets", isSecretOf(corev1.SecretTypeServiceAccountToken))
	bootstrapTokens := some(core, "secrets", isSecretOf(corev1.SecretTypeBootstrapToken))
	autoscalers := every(autoscalingv2.SchemeGroupVersion, "horizontalpodautoscalers")
	autoscalers.resync = settings.HPAController.HorizontalPodAutoscalerSyncPeriod.Duration

	triggers := map[string][]trigger{
		names.DaemonSetController:               {every(apps, "daemonsets")},
		names.StatefulSetController:             {every(apps, "statefulsets")},
		names.ReplicationControllerController:   {every(core, "replicationcontrollers")},
		names.JobController:                     {jobs, some(core, "pods", isTrackedByJob)},
		names.TTLAfterFinishedController:        {jobs},
		names.CronJobController:                 {every(batch, "cronjobs")},
		names.HorizontalPodAutoscalerController: {autoscalers},
		names.ResourceQuotaController:           {every(core, "resourcequotas")},
		names.TaintEvictionController:           {some(core, "nodes", evictsPods)},
		names.DisruptionController: {
			every(policyv1.SchemeGroupVersion, "poddisruptionbudgets"), some(core, "pods", isDisruptionTarget),
		},
		names.ValidatingAdmissionPolicyStatusController: {
			some(admissionv1.SchemeGroupVersion, "validatingadmissionpolicies", isUnchecked),
		},

		names.ServiceAccountTokenController:                {tokens},
		names.TokenCleanerController:                       {bootstrapTokens},
		names.CertificateSigningRequestApprovingController: {requests},
		names.CertificateSigningRequestCleanerController:   {requests},
		names.PodCertificateRequestCleanerController:       {every(certificates, "podcertificaterequests")},

		names.PersistentVolumeExpanderController:        {claims},
		names.PersistentVolumeClaimProtectionController: {claims},
		names.PersistentVolumeProtectionController:      {volumes},
		names.VolumeAttributesClassProtectionController: {every(storage, "volumeattributesclasses")},
		names.EphemeralVolumeController:                 {some(core, "pods", hasEphemeralVolume)},
		names.PersistentVolumeAttachDetachController: {
			every(storage, "volumeattachments"), some(core, "persistentvolumes", mayBeAttachable),
			some(core, "pods", mayHaveAttachableVolume), some(core, "nodes", hasAttachedVolume),
		},
	}

	// The rest start at once if their settings may be bad, so that the error comes now, or if they need other triggers.
	if canSign(settings.CSRSigningController) {
		triggers[names.CertificateSigningRequestSigningController] = []trigger{requests}
	}
	recycler := settings.PersistentVolumeBinderController.VolumeConfiguration.PersistentVolumeRecyclerConfiguration
	if recycler.PodTemplateFilePathHostPath == "" && recycler.PodTemplateFilePathNFS == "" {
		triggers[names.PersistentVolumeBinderController] = []trigger{claims, volumes}
	}
	isOn := feature.DefaultFeatureGate.Enabled
	if isOn(features.StorageVersionMigrator) && settings.GarbageCollectorController.EnableGarbageCollector {
		migrations := every(migrationv1.SchemeGroupVersion, "storageversionmigrations")
		triggers[names.StorageVersionMigratorController] = []trigger{migrations}
	}
	if !isOn(features.DRAWorkloadResourceClaims) {
		triggers[names.ResourceClaimController] = []trigger{resourceClaims, some(core, "pods", hasResourceClaim)}
		if isOn(features.DRADeviceTaintRules) {
			rules := every(resourcev1.SchemeGroupVersion, "devicetaintrules")
			triggers[names.DeviceTaintEvictionController] = []trigger{resourceClaims, rules}
		}
	}
	return triggers
}

// canSign reports whether each signer has usable files of its own, as knarr arranges.
func canSign(settings signerconfig.CSRSigningControllerConfiguration) bool {
	for _, signer := range []signerconfig.CSRSigningConfiguration{
		settings.KubeletServingSignerConfiguration, settings.KubeletClientSignerConfiguration,
		settings.KubeAPIServerClientSignerConfiguration, settings.LegacyUnknownSignerConfiguration,
	} {
		pair, err := tls.LoadX509KeyPair(signer.CertFile, signer.KeyFile)
		if err != nil || len(pair.Certificate) != 1 {
			return false
		}
	}
	return settings.ClusterSigningCertFile == "" && settings.ClusterSigningKeyFile == ""
}

func isSecretOf(kind corev1.SecretType) func(*corev1.Secret) bool {
	return func(secret *corev1.Secret) bool { return secret.Type == kind }
}

func isUnchecked(policy *admissionv1.ValidatingAdmissionPolicy) bool {
	return policy.Generation > policy.Status.ObservedGeneration
}

// isTrackedByJob finds pods that could never be deleted without the job controller.
func isTrackedByJob(pod *corev1.Pod) bool {
	return slices.Contains(pod.Finalizers, batchv1.JobTrackingFinalizer)
}

// isDisruptionTarget finds pods whose condition the disruption controller resets if they stay after all.
func isDisruptionTarget(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.DisruptionTarget && c.Status == corev1.ConditionTrue
	})
}

func hasResourceClaim(pod *corev1.Pod) bool {
	return len(pod.Spec.ResourceClaims) > 0 || pod.Status.ExtendedResourceClaimStatus != nil
}

func hasEphemeralVolume(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.Volumes, func(volume corev1.Volume) bool { return volume.Ephemeral != nil })
}

// mayHaveAttachableVolume leaves claims to mayBeAttachable.
func mayHaveAttachableVolume(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool {
		return v.Projected == nil && v.ConfigMap == nil && v.Secret == nil && v.DownwardAPI == nil &&
			v.EmptyDir == nil && v.HostPath == nil && v.Image == nil && v.NFS == nil &&
			v.PersistentVolumeClaim == nil && v.Ephemeral == nil
	})
}

func mayBeAttachable(volume *corev1.PersistentVolume) bool {
	return volume.Spec.HostPath == nil && volume.Spec.Local == nil && volume.Spec.NFS == nil
}

func hasAttachedVolume(node *corev1.Node) bool {
	return len(node.Status.VolumesAttached) > 0 || len(node.Status.VolumesInUse) > 0
}

func evictsPods(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool {
		return taint.Effect == corev1.TaintEffectNoExecute
	})
}
