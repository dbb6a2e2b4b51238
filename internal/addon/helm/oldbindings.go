package helm

import (
	"context"
	"log/slog"

	helmv1 "github.com/k3s-io/helm-controller/pkg/apis/helm.cattle.io/v1"
	"github.com/rancher/wrangler/v3/pkg/apply"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"

	"knarr/internal/addon/health"
	"knarr/internal/base/kubeclient"
)

// The sets in which helm-controller applies the objects of an install and of an uninstall.
const (
	installSet = health.HelmController + "-chart-registration"
	deleteSet  = "helm-chart-registration"
)

// oldBindings are those by which k3s and knarr's first release made an account
// beside each chart cluster-admin for good. Some have outlived their chart.
type oldBindings struct {
	log      *slog.Logger
	client   kubernetes.Interface
	metadata metadata.Interface
	// disabled means that a helm-controller of the user's may be running the Jobs.
	disabled bool
}

func (o oldBindings) remove(ctx context.Context) error {
	bindings := o.client.RbacV1().ClusterRoleBindings()
	applied, err := bindings.List(ctx, metav1.ListOptions{LabelSelector: apply.LabelHash})
	if err != nil {
		return err
	}
	for _, binding := range applied.Items {
		owner, ofChart := ownerOf(&binding)
		if set := binding.Annotations[apply.LabelID]; !ofChart || set != installSet && set != deleteSet {
			continue
		}
		needed, err := o.neededByAnother(ctx, owner)
		if err != nil {
			return err
		}
		if needed {
			continue
		}
		if err := bindings.Delete(ctx, binding.Name, metav1.DeleteOptions{}); kubeclient.IgnoreNotFound(err) != nil {
			return err
		}
		o.log.Info("removed the ClusterRoleBinding " + binding.Name +
			": a chart's account has rights only while its Job runs")
	}
	return nil
}

func (o oldBindings) neededByAnother(ctx context.Context, owner types.NamespacedName) (bool, error) {
	charts := o.metadata.Resource(helmv1.SchemeGroupVersion.WithResource(helmv1.HelmChartResourceName))
	chart, err := charts.Namespace(owner.Namespace).Get(ctx, owner.Name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return false, nil
	case err != nil:
		return false, err
	}
	if manager, claimed := chart.Annotations[health.ManagedBy]; claimed && manager != health.HelmController {
		return true, nil
	}
	if !o.disabled {
		return false, nil
	}
	job, err := o.client.BatchV1().Jobs(owner.Namespace).Get(ctx, controllersJobName(chart), metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	return err == nil && !isFinished(job), err
}
