package localpath

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	storage "k8s.io/component-helpers/storage/volume"

	"knarr/internal/base/kubeclient"
	"knarr/internal/base/retry"
	"knarr/internal/protocol/volume"
)

// finalizer keeps a volume that is deleted before its claim from leaving its data behind.
const finalizer = "knarr.io/local-path"

func isReleasedForDeletion(pv *corev1.PersistentVolume) bool {
	return pv.Annotations[storage.AnnDynamicallyProvisioned] == provisionerName &&
		pv.Spec.ClaimRef != nil && pv.Spec.ClaimRef.UID != "" &&
		pv.Status.Phase == corev1.VolumeReleased &&
		pv.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimDelete
}

func mayNeedReclaiming(pv *corev1.PersistentVolume) bool {
	return isReleasedForDeletion(pv) ||
		pv.DeletionTimestamp != nil && pv.Status.Phase != corev1.VolumeBound && slices.Contains(pv.Finalizers, finalizer)
}

// reclaim reads the volume afresh: its policy may just have become Retain.
func (p *provisioner) reclaim(ctx context.Context, name string) error {
	volumes := p.client.CoreV1().PersistentVolumes()
	pv, err := volumes.Get(ctx, name, metav1.GetOptions{})
	if err != nil || !mayNeedReclaiming(pv) {
		return kubeclient.IgnoreNotFound(err)
	}
	if isReleasedForDeletion(pv) {
		// Deleting the object is how the user answers a refusal.
		if err := p.deleteData(ctx, pv); err != nil && (pv.DeletionTimestamp == nil || !retry.IsPermanent(err)) {
			return err
		}
	}
	if i := slices.Index(pv.Finalizers, finalizer); i >= 0 {
		pv.Finalizers = slices.Delete(pv.Finalizers, i, i+1)
		if _, err := volumes.Update(ctx, pv, metav1.UpdateOptions{}); err != nil {
			return kubeclient.IgnoreNotFound(err)
		}
	}
	return kubeclient.IgnoreNotFound(volumes.Delete(ctx, name, *metav1.NewPreconditionDeleteOptions(string(pv.UID))))
}

func (p *provisioner) deleteData(ctx context.Context, pv *corev1.PersistentVolume) error {
	node, path := pv.Annotations[volume.NodeAnnotation], ""
	if pv.Spec.Local != nil {
		path = pv.Spec.Local.Path
	} else if pv.Spec.HostPath != nil {
		path = pv.Spec.HostPath.Path
	}
	if node == "" || path == "" {
		return retry.Permanent(errors.New("it names no node and path: " +
			"delete the data and the PersistentVolume yourself"))
	}
	switch _, err := p.client.CoreV1().Nodes().Get(ctx, node, metav1.GetOptions{}); {
	case apierrors.IsNotFound(err):
		p.events.Eventf(pv, corev1.EventTypeWarning, "VolumeLeftBehind",
			"The Node %s is gone, so %s stays on that host", node, path)
		return nil
	case err != nil:
		return err
	}
	_, err := p.ask(node, volume.Request{Volume: pv.Name, Delete: path}, deleteTimeout)
	return err
}
