package podrepair

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/kubernetes"
	runtimev1 "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// lookupTimeout is short, since a repair must not wait for an API that is away.
const lookupTimeout = time.Second

// Node is the Node whose pods the kubelet runs.
type Node struct {
	Name   string
	Client kubernetes.Interface
}

// hasLost reports whether the API is sure that a sandbox's pod has gone. If that happened before the
// kubelet started, the kubelet itself removes the pod's volumes while its containers are still running.
func (n Node) hasLost(ctx context.Context, sandbox *runtimev1.PodSandbox) bool {
	// A static pod has another UID in the API, if it is there at all.
	if sandbox.GetAnnotations()["kubernetes.io/config.source"] != "api" {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	pod := sandbox.GetMetadata()
	named := fields.Set{"spec.nodeName": n.Name, "metadata.name": pod.GetName()}
	found, err := n.Client.CoreV1().Pods(pod.GetNamespace()).List(ctx, metav1.ListOptions{FieldSelector: named.String()})
	return err == nil && !slices.ContainsFunc(found.Items, func(p corev1.Pod) bool { return string(p.UID) == pod.GetUid() })
}
