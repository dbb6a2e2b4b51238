package handover

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"knarr/internal/addon/live"
	"knarr/internal/base/kubeclient"
	"knarr/internal/base/retry"
)

// nodeRole is the ClusterRole, and its binding, with which k3s's nodes run flannel and network policy.
const nodeRole = "system:k3s-controller"

// Finish removes each node's svclb pods once it has left k3s, and after the last node the rights that they needed.
func Finish(ctx context.Context, log *slog.Logger, api *rest.Config, shared informers.SharedInformerFactory) error {
	client, clientErr := kubernetes.NewForConfig(api)
	objects, objectsErr := dynamic.NewForConfig(api)
	if err := errors.Join(clientErr, objectsErr); err != nil {
		return err
	}
	nodes := shared.Core().V1().Nodes().Informer()
	shared.Start(ctx.Done())
	// No node has this name, so the first pass sees a change.
	left := []string{""}
	for len(left) > 0 {
		err := kubeclient.Await(ctx, func() bool { return !slices.Equal(k3sNodes(nodes.GetStore()), left) }, nodes)
		if err != nil {
			return err
		}
		left = k3sNodes(nodes.GetStore())
		remove := func() error { return removeBalancerPods(ctx, client, left) }
		if err := retry.Until(ctx, log, "the removal of svclb pods", remove); err != nil {
			return err
		}
	}
	return retry.Until(ctx, log, "the removal of the role "+nodeRole, func() error {
		err := errors.Join(
			kubeclient.IgnoreNotFound(client.RbacV1().ClusterRoleBindings().Delete(ctx, nodeRole, metav1.DeleteOptions{})),
			kubeclient.IgnoreNotFound(client.RbacV1().ClusterRoles().Delete(ctx, nodeRole, metav1.DeleteOptions{})))
		if err != nil {
			return err
		}
		crd := &metav1.ObjectMeta{Name: addonCRD}
		return mark(ctx, objects, live.CRDs(), crd, marks{Annotations: changes{pendingAnnotation: nil}})
	})
}

func k3sNodes(nodes cache.Store) (names []string) {
	for _, node := range kubeclient.Cached[*corev1.Node](nodes) {
		if strings.Contains(node.Status.NodeInfo.KubeletVersion, "+k3s") {
			names = append(names, node.Name)
		}
	}
	slices.Sort(names)
	return names
}
