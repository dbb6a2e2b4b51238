package carotation

import (
	"context"
	"errors"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"knarr/internal/base/kubeclient"
	"knarr/internal/protocol/join"
	"knarr/internal/store/vault"
)

// batchShare has a tenth of the nodes restart at once, so that others can hold their floating addresses.
const batchShare = 10

func annotationOf(step vault.Step) string { return strconv.Itoa(int(step)) }

func lagging(nodes []*corev1.Node, step vault.Step) []*corev1.Node {
	return slices.DeleteFunc(slices.Clone(nodes), func(node *corev1.Node) bool {
		return node.Annotations[join.CALoadedAnnotation] == annotationOf(step) ||
			node.Annotations[join.CASkipAnnotation] == "true"
	})
}

// isOn holds while the kubelet reports, whatever it reports.
func isOn(node *corev1.Node) bool {
	return kubeclient.NodeReadiness(node) != corev1.ConditionUnknown
}

// nodesToAsk names those that are to take the step next. One that is off holds up no other.
// They go by name, so a cache that is behind gives the same answer again.
func nodesToAsk(nodes []*corev1.Node, step vault.Step) (names []string) {
	room := max(len(nodes)/batchShare, 1)
	var unasked []string
	for _, node := range lagging(nodes, step) {
		asked := node.Annotations[join.CAWantedAnnotation] == annotationOf(step)
		switch {
		case asked && isOn(node):
			room--
		case asked:
		case isOn(node):
			unasked = append(unasked, node.Name)
		default:
			names = append(names, node.Name)
		}
	}
	slices.Sort(unasked)
	return append(names, unasked[:min(max(room, 0), len(unasked))]...)
}

func (r Rotator) askNodes(ctx context.Context, nodes []*corev1.Node, step vault.Step) (problems error) {
	wanted := kubeclient.Annotations{join.CAWantedAnnotation: new(annotationOf(step))}
	for _, name := range nodesToAsk(nodes, step) {
		err := kubeclient.AnnotateNode(ctx, r.Client, name, wanted)
		problems = errors.Join(problems, kubeclient.IgnoreNotFound(err))
	}
	return problems
}
