package upstream

import "k8s.io/kubernetes/cmd/kube-controller-manager/names"

// accountOf names the service account of a deferred controller. It is empty if the controller has none.
func accountOf(controller string) string {
	account, differs := map[string]string{
		names.ServiceAccountTokenController:                "",
		names.TokenCleanerController:                       "token-cleaner",
		names.DaemonSetController:                          "daemon-set-controller",
		names.ReplicationControllerController:              "replication-controller",
		names.HorizontalPodAutoscalerController:            "horizontal-pod-autoscaler",
		names.TaintEvictionController:                      "node-controller",
		names.ResourceClaimController:                      "resource-claim-controller",
		names.CertificateSigningRequestApprovingController: "certificate-controller",
		names.CertificateSigningRequestCleanerController:   "certificate-controller",
		names.CertificateSigningRequestSigningController:   "certificate-controller",
		names.PodCertificateRequestCleanerController:       "podcertificaterequestcleaner",
		names.PersistentVolumeAttachDetachController:       "attachdetach-controller",
		names.PersistentVolumeBinderController:             "persistent-volume-binder",
		names.PersistentVolumeClaimProtectionController:    "pvc-protection-controller",
		names.PersistentVolumeExpanderController:           "expand-controller",
		names.PersistentVolumeProtectionController:         "pv-protection-controller",
	}[controller]
	if differs {
		return account
	}
	return controller
}
