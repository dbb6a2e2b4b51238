// Package noderole labels a server's own Node, which a kubelet may not do.
package noderole

import (
	"context"
	"log/slog"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"

	"knarr/internal/kubeclient"
)

// Label marks a server's Node.
const Label = "node-role.kubernetes.io/control-plane"

// Run keeps the label on the named Node until ctx ends.
func Run(ctx context.Context, log *slog.Logger, client kubernetes.Interface, shared informers.SharedInformerFactory, name string) error {
	nodes := shared.Core().V1().Nodes()
	source := nodes.Informer()
	shared.Start(ctx.Done())
	return kubeclient.Reconcile(ctx, log, "this server's role label", func() error {
		if node, missing := nodes.Lister().Get(name); missing == nil && node.Labels[Label] != "true" {
			patch := []byte(`{"metadata":{"labels":{"` + Label + `":"true"}}}`)
			_, err := client.CoreV1().Nodes().Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{})
			return err
		}
		return nil
	}, source)
}
