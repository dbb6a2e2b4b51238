package nodenames

import (
	"context"
	"errors"
	"log/slog"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/informers"

	"knarr/internal/base/kubeclient"
)

// Run binds each claim to its Node once that appears, and drops claims that
// have lapsed, until ctx ends.
func (r Registry) Run(ctx context.Context, log *slog.Logger, shared informers.SharedInformerFactory) error {
	claims, nodes := r.watchClaims(registerTime), shared.Core().V1().Nodes()
	claimChanges, nodeChanges := claims.Informer(), nodes.Informer()
	go claimChanges.RunWithContext(ctx)
	shared.Start(ctx.Done())
	return kubeclient.Reconcile(ctx, log, "the upkeep of node names", func() error {
		all, err := claims.Lister().List(labels.Everything())
		for _, claim := range all {
			name := strings.TrimSuffix(claim.Name, secretSuffix)
			// A cache fails only by lacking the object.
			node, _ := nodes.Lister().Get(name)
			if cached := (nameState{claim, node}); !cached.isClaimed() || cached.awaitsBinding() {
				err = errors.Join(err, r.settle(ctx, name))
			}
		}
		return err
	}, claimChanges, nodeChanges)
}

func (r Registry) settle(ctx context.Context, name string) error {
	found, err := r.lookUp(ctx, name)
	switch {
	case err != nil || found.claim == nil:
	case !found.isClaimed():
		err = r.release(ctx, found.claim)
	case found.awaitsBinding():
		bind(found.claim, found.node)
		_, err = r.secrets.Update(ctx, found.claim, metav1.UpdateOptions{})
	}
	return err
}
