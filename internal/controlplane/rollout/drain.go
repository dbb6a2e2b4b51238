package rollout

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"knarr/internal/base/kubeclient"
	knarrv1 "knarr/pkg/apis/knarr/v1"
)

// cordonMark tells knarr's cordon from the user's, which stays.
const cordonMark = "knarr.io/cordoned-for-upgrade"

type drainer struct{ client kubernetes.Interface }

func (d drainer) drain(ctx context.Context, name string, since time.Time) error {
	node, err := d.client.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
	if err == nil && !node.Spec.Unschedulable {
		err = d.patch(ctx, name, `"true"`, "true")
	}
	if err != nil {
		return err
	}
	pods, err := d.client.CoreV1().Pods(metav1.NamespaceAll).List(ctx, metav1.ListOptions{
		FieldSelector: fields.OneTermEqualSelector("spec.nodeName", name).String(),
	})
	if err != nil {
		return err
	}
	var refusal, stopping error
	for _, pod := range pods.Items {
		if !mustLeave(&pod, since) {
			continue
		}
		stopping = errors.New("its pods are stopping, such as " + pod.Namespace + "/" + pod.Name)
		if pod.DeletionTimestamp != nil {
			continue
		}
		if err := d.evict(ctx, &pod); err != nil {
			refusal = fmt.Errorf("the pod %s/%s cannot be evicted: %w", pod.Namespace, pod.Name, err)
		}
	}
	if refusal != nil {
		return refusal
	}
	return stopping
}

// evict does not retry, since the API would have it wait ten seconds after each refusal by a disruption budget.
func (d drainer) evict(ctx context.Context, pod *corev1.Pod) error {
	eviction := &policyv1.Eviction{
		ObjectMeta:    metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
		DeleteOptions: metav1.NewPreconditionDeleteOptions(string(pod.UID)),
	}
	return kubeclient.IgnoreNotFound(d.client.CoreV1().RESTClient().Post().Namespace(pod.Namespace).Resource("pods").
		Name(pod.Name).SubResource("eviction").MaxRetries(0).Body(eviction).Do(ctx).Error())
}

// mustLeave spares the pods that nothing would make again elsewhere, which keep running through the upgrade,
// and those that have come in spite of the cordon.
func mustLeave(pod *corev1.Pod, since time.Time) bool {
	owner := metav1.GetControllerOf(pod)
	return owner != nil && owner.Kind != "DaemonSet" && owner.Kind != "Node" && !kubeclient.PodHasEnded(pod) &&
		!pod.CreationTimestamp.After(since)
}

// uncordon lifts knarr's cordon from each node whose turn is over.
func (d drainer) uncordon(ctx context.Context, nodes []*corev1.Node, turns []knarrv1.NodeUpgrade) (err error) {
	for _, node := range nodes {
		hasTurn := func(t knarrv1.NodeUpgrade) bool { return t.Name == node.Name && isActive(t.Phase) }
		if node.Annotations[cordonMark] != "" && !slices.ContainsFunc(turns, hasTurn) {
			err = errors.Join(err, kubeclient.IgnoreNotFound(d.patch(ctx, node.Name, "null", "null")))
		}
	}
	return err
}

// patch takes its values as JSON.
func (d drainer) patch(ctx context.Context, node, mark, unschedulable string) error {
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%s}},"spec":{"unschedulable":%s}}`,
		cordonMark, mark, unschedulable)
	_, err := d.client.CoreV1().Nodes().Patch(ctx, node, types.MergePatchType, patch, metav1.PatchOptions{})
	return err
}
