package health

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"knarr/internal/addon/live"
)

// claim judges only a claim that names its volume. Another may rightly wait for its first pod.
func (c Checker) claim(ctx context.Context, claim *live.Object) (string, error) {
	name, _, _ := unstructured.NestedString(claim.Object, "spec", "volumeName")
	phase, _, _ := unstructured.NestedString(claim.Object, "status", "phase")
	if name == "" || phase == string(corev1.ClaimBound) {
		return "", nil
	}
	volume, err := c.Client.CoreV1().PersistentVolumes().Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return fmt.Sprintf("its volume %s does not exist: add that PersistentVolume or, for a new and empty one, "+
			"remove spec.volumeName from the file and delete the claim", name), nil
	}
	if err != nil {
		return "", err
	}
	holder := volume.Spec.ClaimRef
	switch {
	case holder == nil:
	case holder.Namespace != claim.GetNamespace() || holder.Name != claim.GetName():
		return fmt.Sprintf("its volume %s is reserved for the claim %s/%s", name, holder.Namespace, holder.Name), nil
	case holder.UID != "" && holder.UID != claim.GetUID():
		return fmt.Sprintf("its volume %s belongs to an earlier claim of this name: "+
			"remove the volume's spec.claimRef.uid", name), nil
	}
	return fmt.Sprintf("it is not bound to its volume %s yet: their class, size and access modes must fit", name), nil
}
