package volumerestore

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/uuid"
	storage "k8s.io/component-helpers/storage/volume"

	"knarr/internal/base/kubeclient"
	"knarr/internal/protocol/volume"
	"knarr/internal/store/volumebackup"
)

// reserve has a claim name its volume before that exists, so that the provisioner gives it no empty one.
func (r Restorer) reserve(
	ctx context.Context, claim *corev1.PersistentVolumeClaim, saved volumebackup.Volume,
) (*corev1.PersistentVolumeClaim, error) {
	was := saved.Objects.Claim.DeepCopy()
	claims := r.Client.CoreV1().PersistentVolumeClaims(was.Namespace)
	if claim == nil {
		maps.DeleteFunc(was.Annotations, func(name, _ string) bool {
			return strings.HasPrefix(name, "pv.kubernetes.io/") || strings.HasSuffix(name, "/storage-provisioner") ||
				name == storage.AnnSelectedNode
		})
		was.Spec.VolumeName = "pvc-" + string(uuid.NewUUID())
		meta := metav1.ObjectMeta{
			Name: was.Name, Namespace: was.Namespace, Labels: was.Labels, Annotations: was.Annotations,
		}
		return claims.Create(ctx, &corev1.PersistentVolumeClaim{ObjectMeta: meta, Spec: was.Spec}, metav1.CreateOptions{})
	}
	class := storage.GetPersistentVolumeClaimClass(was)
	if storage.GetPersistentVolumeClaimClass(claim) != class || !strings.HasPrefix(volumeName(claim), "pvc-") {
		return nil, fmt.Errorf("the claim %s is not for a new volume of the class %s: "+
			"delete it, and the restore creates it", saved.Claim, class)
	}
	claim.Spec.VolumeName = volumeName(claim)
	return claims.Update(ctx, claim, metav1.UpdateOptions{})
}

// volumeFor is the claim's volume as it is to be on a node. Without a present one, the snapshot's is the model.
func volumeFor(
	claim *corev1.PersistentVolumeClaim, present *corev1.PersistentVolume, saved volumebackup.Volume, node *corev1.Node,
) *corev1.PersistentVolume {
	model := cmp.Or(present, saved.Objects.Volume).DeepCopy()
	pv := &corev1.PersistentVolume{Spec: model.Spec, ObjectMeta: metav1.ObjectMeta{
		Name: volumeName(claim), Labels: model.Labels, Annotations: model.Annotations, Finalizers: model.Finalizers,
	}}
	metav1.SetMetaDataAnnotation(&pv.ObjectMeta, volume.NodeAnnotation, node.Name)
	pv.Spec.ClaimRef = &corev1.ObjectReference{
		APIVersion: "v1", Kind: "PersistentVolumeClaim", Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID,
	}
	pv.Spec.NodeAffinity = volume.AffinityTo(node)
	if pv.Spec.HostPath != nil {
		pv.Spec.HostPath.Type = new(corev1.HostPathDirectory)
	}
	if present != nil {
		return pv
	}
	// A volume's name has one length, so the directory's keeps its own.
	path := filepath.Join(filepath.Dir(saved.Path), pv.Name+strings.TrimPrefix(filepath.Base(saved.Path), saved.Name))
	if pv.Spec.HostPath != nil {
		pv.Spec.HostPath.Path = path
	} else {
		pv.Spec.Local.Path = path
	}
	pv.Spec.AccessModes = claim.Spec.AccessModes
	pv.Spec.Capacity = corev1.ResourceList{corev1.ResourceStorage: claim.Spec.Resources.Requests[corev1.ResourceStorage]}
	return pv
}

// place gives the claim the wanted volume. A volume's node cannot be edited, so it is deleted and created again.
func (r Restorer) place(
	ctx context.Context, claim *corev1.PersistentVolumeClaim, present, wanted *corev1.PersistentVolume,
) error {
	node, volumes := wanted.Annotations[volume.NodeAnnotation], r.Client.CoreV1().PersistentVolumes()
	if present != nil && present.Annotations[volume.NodeAnnotation] != node {
		// It is still bound, so nothing deletes its data.
		err := volumes.Delete(ctx, present.Name, *metav1.NewPreconditionDeleteOptions(string(present.UID)))
		if err == nil {
			_, err = volumes.Patch(ctx, present.Name, types.MergePatchType,
				[]byte(`{"metadata":{"finalizers":null}}`), metav1.PatchOptions{})
		}
		if err := kubeclient.IgnoreNotFound(err); err != nil {
			return err
		}
		r.Log.Info(fmt.Sprintf("the volume of %s/%s is now on %s; any files that it had on %s stay there",
			claim.Namespace, claim.Name, node, present.Annotations[volume.NodeAnnotation]))
		present = nil
	}
	if present == nil {
		if _, err := volumes.Create(ctx, wanted, metav1.CreateOptions{}); err != nil {
			return err
		}
	}
	return r.replaceStrandedPods(ctx, claim, node)
}

// replaceStrandedPods has their controllers recreate the claim's pods that are bound to
// another node. A StatefulSet would otherwise wait for that node to confirm their end.
func (r Restorer) replaceStrandedPods(ctx context.Context, claim *corev1.PersistentVolumeClaim, node string) error {
	pods := r.Client.CoreV1().Pods(claim.Namespace)
	all, err := pods.List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for _, pod := range all.Items {
		ended := kubeclient.PodHasEnded(&pod)
		if ended || pod.Spec.NodeName == "" || pod.Spec.NodeName == node || metav1.GetControllerOf(&pod) == nil ||
			!slices.Contains(volumebackup.ClaimsOf(&pod), claim.Namespace+"/"+claim.Name) {
			continue
		}
		now := metav1.DeleteOptions{
			GracePeriodSeconds: new(int64(0)), Preconditions: metav1.NewUIDPreconditions(string(pod.UID)),
		}
		if err := kubeclient.IgnoreNotFound(pods.Delete(ctx, pod.Name, now)); err != nil {
			return err
		}
	}
	return nil
}
