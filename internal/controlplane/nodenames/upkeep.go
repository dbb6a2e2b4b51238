package nodenames

import (
	"context"
	"log/slog"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/informers"

	"knarr/internal/kubeclient"
)

// Run binds each claim to its Node once that appears, and drops claims whose
// Node never did, until ctx ends.
func (r Registry) Run(ctx context.Context, log *slog.Logger, shared informers.SharedInformerFactory) error {
	own := informers.NewSharedInformerFactoryWithOptions(r.client, registerTime, informers.WithNamespace(metav1.NamespaceSystem),
		informers.WithTweakListOptions(func(options *metav1.ListOptions) { options.FieldSelector = "type=" + secretType }))
	claims, nodes := own.Core().V1().Secrets(), shared.Core().V1().Nodes()
	claimChanges, nodeChanges := claims.Informer(), nodes.Informer()
	own.Start(ctx.Done())
	shared.Start(ctx.Done())
	return kubeclient.Reconcile(ctx, log, "the upkeep of node names", func() error {
		all, err := claims.Lister().List(labels.Everything())
		if err != nil {
			return err
		}
		for _, cached := range all {
			name := strings.TrimSuffix(cached.Name, secretSuffix)
			_, absent := nodes.Lister().Get(name)
			if len(cached.OwnerReferences) > 0 || absent != nil && time.Since(cached.CreationTimestamp.Time) < registerTime {
				continue
			}
			claim, lapsed, err := r.claimOn(ctx, name)
			if lapsed {
				err = r.release(ctx, claim)
			}
			if err != nil {
				return err
			}
		}
		return nil
	}, claimChanges, nodeChanges)
}
