package kubeclient

import (
	"context"
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
)

// Annotations are changes to those of an object. A nil value removes its key, and other keys stay as they are.
type Annotations map[string]*string

// UnlessEmpty is the value that removes an annotation if there is no text for it.
func UnlessEmpty(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}

// AnnotateNode changes the named Node's annotations.
func AnnotateNode(ctx context.Context, client kubernetes.Interface, name string, changes Annotations) error {
	_, err := client.CoreV1().Nodes().Patch(ctx, name, types.MergePatchType, changes.patch(""), metav1.PatchOptions{})
	return err
}

// AnnotatePod goes through the pod's status, which is the part that a kubelet may write.
// Given a UID, the API refuses the change for a later pod of the same name.
func AnnotatePod(
	ctx context.Context, client kubernetes.Interface, pod types.NamespacedName, uid types.UID, changes Annotations,
) error {
	_, err := client.CoreV1().Pods(pod.Namespace).
		Patch(ctx, pod.Name, types.MergePatchType, changes.patch(uid), metav1.PatchOptions{}, "status")
	return err
}

func (a Annotations) patch(uid types.UID) []byte {
	var patch struct {
		Metadata struct {
			UID types.UID `json:"uid,omitempty"`
			// A null here would remove all annotations.
			Annotations Annotations `json:"annotations,omitempty"`
		} `json:"metadata"`
	}
	patch.Metadata.UID, patch.Metadata.Annotations = uid, a
	text, _ := json.Marshal(patch) // strings can always be encoded
	return text
}
