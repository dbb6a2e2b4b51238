package servers

import (
	"context"
	"log/slog"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"

	"knarr/internal/base/kubeclient"
)

// RoleLabel marks a server's Node.
const RoleLabel = "node-role.kubernetes.io/control-plane"

// LabelNode keeps the label on the named Node until ctx ends.
func LabelNode(
	ctx context.Context, log *slog.Logger, client kubernetes.Interface,
	shared informers.SharedInformerFactory, name string,
) error {
	nodes := shared.Core().V1().Nodes()
	source := nodes.Informer()
	shared.Start(ctx.Done())
	return kubeclient.Reconcile(ctx, log, "this server's role label", func() error {
		if node, missing := nodes.Lister().Get(name); missing == nil && node.Labels[RoleLabel] != "true" {
			patch := []byte(`{"metadata":{"labels":{"` + RoleLabel + `":"true"}}}`)
			_, err := client.CoreV1().Nodes().Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{})
			return err
		}
		return nil
	}, source)
}
