package secondary

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	nadv1 "github.com/k8snetworkplumbingwg/network-attachment-definition-client/pkg/apis/k8s.cni.cncf.io/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"knarr/internal/base/kubeclient"
	"knarr/internal/base/retry"
	"knarr/internal/protocol/attach"
)

const (
	// sharedAnnotation lists the other namespaces whose pods may use a definition.
	sharedAnnotation = "knarr.io/allowed-namespaces"
	askTimeout       = 10 * time.Second
)

// API has the two identities of a node.
type API struct {
	// Controller may read definitions.
	Controller kubernetes.Interface
	// Kubelet may read this node's pods and write their status, but no other node's.
	Kubelet kubernetes.Interface
}

// definitionFor asks each time, so that a node needs no watch and never acts on an outdated definition.
func (a API) definitionFor(ctx context.Context, namespace string, network types.NamespacedName) (definition, error) {
	text, err := a.Controller.Discovery().RESTClient().Get().AbsPath("/apis", nadv1.SchemeGroupVersion.String()).
		Namespace(network.Namespace).Resource("network-attachment-definitions").Name(network.Name).
		SetHeader("Accept", "application/json").Timeout(askTimeout).DoRaw(ctx)
	var stored nadv1.NetworkAttachmentDefinition
	if err == nil {
		err = json.Unmarshal(text, &stored)
	}
	switch {
	case err != nil && !apierrors.IsNotFound(err):
		return definition{}, fmt.Errorf("cannot read its NetworkAttachmentDefinition: %w", err)
	case network.Namespace != namespace && !isSharedWith(namespace, stored.Annotations):
		// One message for both tells nothing of another namespace's content.
		return definition{}, fmt.Errorf("there is no such NetworkAttachmentDefinition, "+
			"or its annotation %s does not list the namespace %s", sharedAnnotation, namespace)
	case err != nil:
		return definition{}, fmt.Errorf("there is no such NetworkAttachmentDefinition: create it in the namespace %s",
			namespace)
	}
	parsed, err := parseDefinition(stored.Spec.Config)
	if err != nil {
		return parsed, fmt.Errorf("spec.config of its NetworkAttachmentDefinition: %w", err)
	}
	return parsed, nil
}

func isSharedWith(namespace string, annotations map[string]string) bool {
	listed := strings.FieldsFunc(annotations[sharedAnnotation], func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
	return slices.Contains(listed, namespace) || slices.Contains(listed, "*")
}

// complete adds to a request what its runtime has not passed on.
func (a API) complete(ctx context.Context, request *attach.Request) error {
	if request.Networks != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	pod, err := a.Kubelet.CoreV1().Pods(request.Pod.Namespace).Get(ctx, request.Pod.Name, metav1.GetOptions{})
	if err != nil {
		return fmt.Errorf("this runtime gives CNI plugins no annotations, and the pod cannot be read from the API: %w", err)
	}
	_, request.Pod.Static = pod.Annotations[corev1.MirrorPodAnnotationKey]
	request.Networks, request.Pod.UID = new(pod.Annotations[attach.Annotation]), string(pod.UID)
	return nil
}

// publish writes the pod's annotation network-status, or removes it if there are no statuses.
// A pod that has left the API is no error.
func (a API) publish(ctx context.Context, pod attach.Pod, statuses []nadv1.NetworkStatus) error {
	var uid types.UID
	if !pod.Static {
		uid = types.UID(pod.UID)
	}
	var text []byte
	if len(statuses) > 0 {
		text, _ = json.MarshalIndent(statuses, "", "  ") // these types can always be encoded
	}
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	err := kubeclient.AnnotatePod(ctx, a.Kubelet, types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name}, uid,
		kubeclient.Annotations{nadv1.NetworkStatusAnnot: kubeclient.UnlessEmpty(string(text))})
	if err == nil || apierrors.IsNotFound(err) || apierrors.IsConflict(err) || apierrors.IsInvalid(err) {
		return nil
	}
	if apierrors.IsForbidden(err) {
		// The name may be that of another node's pod by now.
		err = retry.Permanent(err)
	}
	return fmt.Errorf("cannot write the annotation %s: %w", nadv1.NetworkStatusAnnot, err)
}
