package localpath

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	storage "k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"

	"knarr/internal/base/retry"
	"knarr/internal/protocol/volume"
)

const maxFileName = 255

func needsProvisioning(claim *corev1.PersistentVolumeClaim) bool {
	// A claim with a source of another API group is for a volume populator.
	source := claim.Spec.DataSourceRef
	populated := source != nil &&
		!slices.Contains([]string{"", "snapshot.storage.k8s.io"}, ptr.Deref(source.APIGroup, ""))
	return claim.Annotations[storage.AnnStorageProvisioner] == provisionerName &&
		claim.Spec.VolumeName == "" && claim.DeletionTimestamp == nil && !populated
}

func (p *provisioner) provision(ctx context.Context, claim *corev1.PersistentVolumeClaim) error {
	name := "pvc-" + string(claim.UID)
	if _, absent := p.volumes.Get(name); absent == nil {
		return nil
	}
	className := storage.GetPersistentVolumeClaimClass(claim)
	class, err := p.client.StorageV1().StorageClasses().Get(ctx, className, metav1.GetOptions{})
	if err != nil {
		return err
	}
	root, err := rootOf(class)
	if err := cmp.Or(err, checkSupported(claim, class)); err != nil {
		return err
	}
	node, err := p.client.CoreV1().Nodes().Get(ctx, claim.Annotations[storage.AnnSelectedNode], metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		// This has the scheduler choose again.
		claim = claim.DeepCopy()
		delete(claim.Annotations, storage.AnnSelectedNode)
		_, err = p.client.CoreV1().PersistentVolumeClaims(claim.Namespace).Update(ctx, claim, metav1.UpdateOptions{})
		return err
	}
	if err != nil {
		return err
	}
	directory := fmt.Sprintf("%.*s", maxFileName, name+"_"+claim.Namespace+"_"+claim.Name)
	request := volume.Request{Volume: name, Create: directory}
	if root != "" {
		// A node that does not know nodePath refuses this, rather than using its default root.
		request = volume.Request{Volume: name, CreateAt: filepath.Join(root, directory)}
	}
	path, err := p.ask(node.Name, request, createTimeout)
	if err != nil {
		return err
	}
	// A node can relabel itself as another, so its answer must name nothing that exists elsewhere.
	if !filepath.IsAbs(path) || path != filepath.Clean(path) || filepath.Base(path) != directory {
		return fmt.Errorf("the node %s answered with %q, which is not the directory asked for", node.Name, path)
	}
	pv := newVolume(name, path, claim, class, node)
	switch _, err := p.client.CoreV1().PersistentVolumes().Create(ctx, pv, metav1.CreateOptions{}); {
	case err == nil:
		p.events.Eventf(claim, corev1.EventTypeNormal, "ProvisioningSucceeded", "Made %s on %s", path, node.Name)
	case !apierrors.IsAlreadyExists(err):
		return err
	}
	return nil
}

func volumeType(claim *corev1.PersistentVolumeClaim, class *storagev1.StorageClass) string {
	return strings.ToLower(cmp.Or(claim.Annotations["volumeType"], class.Annotations["defaultVolumeType"], "local"))
}

func checkSupported(claim *corev1.PersistentVolumeClaim, class *storagev1.StorageClass) error {
	spec := claim.Spec
	switch kind := volumeType(claim, class); {
	case slices.Contains(spec.AccessModes, corev1.ReadWriteMany),
		slices.Contains(spec.AccessModes, corev1.ReadOnlyMany):
		return retry.Permanent(errors.New("a local volume is on one node: use ReadWriteOnce or ReadWriteOncePod"))
	case spec.VolumeMode != nil && *spec.VolumeMode == corev1.PersistentVolumeBlock:
		return retry.Permanent(errors.New("a local volume is a directory: use volumeMode Filesystem"))
	case spec.Selector != nil, spec.DataSourceRef != nil:
		return retry.Permanent(errors.New("a local volume starts empty and has no labels: " +
			"remove selector and dataSource"))
	case kind != "local" && kind != "hostpath":
		return fmt.Errorf("the volume type %q is unknown: use local or hostPath", kind)
	case claim.Annotations[storage.AnnSelectedNode] == "":
		return fmt.Errorf("no node is chosen: "+
			"the StorageClass %s needs volumeBindingMode WaitForFirstConsumer", class.Name)
	}
	return nil
}

func newVolume(
	name, path string, claim *corev1.PersistentVolumeClaim, class *storagev1.StorageClass, node *corev1.Node,
) *corev1.PersistentVolume {
	source := corev1.PersistentVolumeSource{Local: &corev1.LocalVolumeSource{Path: path}}
	if volumeType(claim, class) == "hostpath" {
		hostPath := &corev1.HostPathVolumeSource{Path: path, Type: new(corev1.HostPathDirectory)}
		source = corev1.PersistentVolumeSource{HostPath: hostPath}
	}
	size := claim.Spec.Resources.Requests[corev1.ResourceStorage]
	claimRef := &corev1.ObjectReference{
		APIVersion: "v1", Kind: "PersistentVolumeClaim", Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID,
	}
	pv := &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{
			storage.AnnDynamicallyProvisioned: provisionerName, volume.NodeAnnotation: node.Name,
		}},
		Spec: corev1.PersistentVolumeSpec{
			PersistentVolumeSource:        source,
			Capacity:                      corev1.ResourceList{corev1.ResourceStorage: size},
			AccessModes:                   claim.Spec.AccessModes,
			ClaimRef:                      claimRef,
			StorageClassName:              class.Name,
			PersistentVolumeReclaimPolicy: *class.ReclaimPolicy,
			MountOptions:                  class.MountOptions,
			NodeAffinity:                  volume.AffinityTo(node),
		},
	}
	if *class.ReclaimPolicy == corev1.PersistentVolumeReclaimDelete {
		pv.Finalizers = []string{finalizer}
	}
	return pv
}
