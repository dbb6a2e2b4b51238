package helm

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	helmv1 "github.com/k3s-io/helm-controller/pkg/apis/helm.cattle.io/v1"
	"github.com/rancher/wrangler/v3/pkg/apply"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
)

const (
	// jobNamespace holds every chart's Job and all that it mounts. Whoever may
	// edit a namespace can become any of its accounts and enter any of its pods,
	// and only in this one does that give away nothing more.
	jobNamespace = metav1.NamespaceSystem

	// chartNamespaceLabel is on the Job and pods of a chart in another namespace.
	chartNamespaceLabel = "knarr.io/chart-namespace"
	// originalNamesAnnotation maps the names in such a Job to those that helm-controller gave.
	originalNamesAnnotation = "knarr.io/original-names"
	// defaultNamespaceVariable keeps the helm command in another Job image from
	// taking its pod's namespace for a chart without a targetNamespace.
	defaultNamespaceVariable = "HELM_NAMESPACE"
)

// What helm-controller puts before a chart's name.
const (
	installJobPrefix = "helm-install-"
	deleteJobPrefix  = "helm-delete-"
	accountPrefix    = "helm-"
	valuesPrefix     = "chart-values-"
	contentPrefix    = "chart-content-"
)

// placedName is the name in jobNamespace of what helm-controller takes to be in namespace.
func placedName(namespace, name string) string {
	if namespace == jobNamespace {
		return name
	}
	return shortened(namespace + "." + name)
}

// placedJobName shortens a name in jobNamespace too, since it becomes a label of the Job's pods.
func placedJobName(namespace, name string) string { return shortened(placedName(namespace, name)) }

func shortened(full string) string {
	if len(full) <= validation.LabelValueMaxLength {
		return full
	}
	suffix := "-" + shortDigest(full)
	return strings.TrimRight(full[:validation.LabelValueMaxLength-len(suffix)], ".-") + suffix
}

func shortDigest(text string) string {
	digest := sha256.Sum256([]byte(text))
	return hex.EncodeToString(digest[:6])
}

func chartKind() schema.GroupVersionKind { return helmv1.SchemeGroupVersion.WithKind("HelmChart") }

// ownerOf names the HelmChart for which an object was applied.
func ownerOf(object metav1.Object) (owner types.NamespacedName, found bool) {
	annotations := object.GetAnnotations()
	owner = types.NamespacedName{Namespace: annotations[apply.LabelNamespace], Name: annotations[apply.LabelName]}
	return owner, annotations[apply.LabelGVK] == chartKind().String()
}

// place moves what helm-controller is about to apply into jobNamespace. The
// configuration's hash has been taken by then, so the move upgrades no release.
func place(objects []runtime.Object) ([]runtime.Object, error) {
	var placed []runtime.Object
	for _, object := range objects {
		rename := placedName
		switch object := object.(type) {
		case *rbacv1.ClusterRoleBinding:
			// syncJobAccess makes one that lasts no longer than the Job runs.
			continue
		case *batchv1.Job:
			rename = placedJobName
			pod := &object.Spec.Template.Spec
			pod.Tolerations = slices.Concat(pod.Tolerations, serverTolerations())
			if err := placeReferences(object); err != nil {
				return nil, err
			}
		}
		named, ok := object.(metav1.Object)
		if !ok || named.GetNamespace() == "" {
			return nil, fmt.Errorf("helm-controller made an unexpected %T", object)
		}
		named.SetName(rename(named.GetNamespace(), named.GetName()))
		named.SetNamespace(jobNamespace)
		placed = append(placed, object)
	}
	return placed, nil
}

// serverTolerations let a Job run where the packaged add-ons do, since there may be no other node.
func serverTolerations() []corev1.Toleration {
	return []corev1.Toleration{
		{Key: "CriticalAddonsOnly", Operator: corev1.TolerationOpExists},
		{
			Key: "node-role.kubernetes.io/control-plane", Operator: corev1.TolerationOpExists,
			Effect: corev1.TaintEffectNoSchedule,
		},
	}
}

// placeReferences points a Job at the moved objects, and at copies of the user's.
func placeReferences(job *batchv1.Job) error {
	if job.Namespace == jobNamespace {
		return nil
	}
	owner, _ := ownerOf(job)
	originals := map[string]string{}
	for _, reference := range references(job) {
		name := *reference.name
		if reference.isUsers(owner.Name, name) {
			// Each chart has its own copy, which goes when its Job ends.
			name = "chart-input-" + owner.Name + "-" + shortDigest(owner.Name+"/"+name)
		}
		placed := placedName(job.Namespace, name)
		originals[placed] = *reference.name
		*reference.name = placed
	}
	text, err := json.Marshal(originals)
	if err != nil {
		return err
	}
	metav1.SetMetaDataAnnotation(&job.ObjectMeta, originalNamesAnnotation, string(text))
	metav1.SetMetaDataLabel(&job.ObjectMeta, chartNamespaceLabel, job.Namespace)
	metav1.SetMetaDataLabel(&job.Spec.Template.ObjectMeta, chartNamespaceLabel, job.Namespace)
	for i := range job.Spec.Template.Spec.Containers {
		container := &job.Spec.Template.Spec.Containers[i]
		container.Env = append(container.Env, corev1.EnvVar{Name: defaultNamespaceVariable, Value: job.Namespace})
	}
	return nil
}

// originalNames is empty for the Job of a chart in jobNamespace.
func originalNames(job *batchv1.Job) map[string]string {
	var originals map[string]string
	if json.Unmarshal([]byte(job.Annotations[originalNamesAnnotation]), &originals) != nil {
		return nil
	}
	return originals
}

// unplaced is a copy of a Job, with the pod template that helm-controller gave it.
func unplaced(job *batchv1.Job) *batchv1.Job {
	job = job.DeepCopy()
	unsetJobPod(job)
	pod := &job.Spec.Template.Spec
	own := len(pod.Tolerations) - len(serverTolerations())
	if own >= 0 && slices.Equal(pod.Tolerations[own:], serverTolerations()) {
		pod.Tolerations = pod.Tolerations[:own]
	}
	originals := originalNames(job)
	for _, reference := range references(job) {
		if original, moved := originals[*reference.name]; moved {
			*reference.name = original
		}
	}
	for i := range job.Spec.Template.Spec.Containers {
		container := &job.Spec.Template.Spec.Containers[i]
		container.Env = slices.DeleteFunc(container.Env, func(variable corev1.EnvVar) bool {
			return variable.Name == defaultNamespaceVariable
		})
	}
	return job
}

type referenceKind int

const (
	toAccount referenceKind = iota
	toSecret
	toConfigMap
)

// reference is a place where a Job names another object in its namespace.
type reference struct {
	kind referenceKind
	name *string
}

// isUsers reports whether helm-controller did not make the object with this original name.
func (r reference) isUsers(chartName, original string) bool {
	return r.kind == toSecret && original != valuesPrefix+chartName ||
		r.kind == toConfigMap && original != contentPrefix+chartName
}

func references(job *batchv1.Job) []reference {
	pod := &job.Spec.Template.Spec
	all := []reference{{toAccount, &pod.ServiceAccountName}}
	for _, volume := range pod.Volumes {
		switch {
		case volume.Secret != nil:
			all = append(all, reference{toSecret, &volume.Secret.SecretName})
		case volume.ConfigMap != nil:
			all = append(all, reference{toConfigMap, &volume.ConfigMap.Name})
		case volume.Projected != nil:
			all = append(all, projectedReferences(volume.Projected)...)
		}
	}
	return all
}

func projectedReferences(volume *corev1.ProjectedVolumeSource) []reference {
	var all []reference
	for _, source := range volume.Sources {
		switch {
		case source.Secret != nil:
			all = append(all, reference{toSecret, &source.Secret.Name})
		case source.ConfigMap != nil:
			all = append(all, reference{toConfigMap, &source.ConfigMap.Name})
		}
	}
	return all
}
