package helm

import (
	"crypto/sha256"
	"errors"

	"github.com/k3s-io/helm-controller/pkg/controllers/chart"
	"github.com/rancher/lasso/pkg/cache"
	"github.com/rancher/lasso/pkg/client"
	"github.com/rancher/lasso/pkg/controller"
	"github.com/rancher/wrangler/v3/pkg/apply"
	corecontrollers "github.com/rancher/wrangler/v3/pkg/generated/controllers/core/v1"
	"github.com/rancher/wrangler/v3/pkg/schemes"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
)

// newFactory makes caches that hold only what a chart's Job can involve.
func newFactory(api *rest.Config) (controller.SharedControllerFactory, error) {
	clients, err := client.NewSharedClientFactory(api, &client.SharedClientFactoryOptions{Scheme: schemes.All})
	if err != nil {
		return nil, err
	}
	applied := func(options *metav1.ListOptions) { options.LabelSelector = apply.LabelHash }
	ofCharts := func(options *metav1.ListOptions) { options.LabelSelector = chart.LabelChartName }
	notReleases := func(options *metav1.ListOptions) { options.FieldSelector = "type!=" + chart.ReleaseType }
	caches := cache.NewSharedCachedFactory(clients, &cache.SharedCacheFactoryOptions{
		KindTweakList: map[schema.GroupVersionKind]cache.TweakListOptionsFunc{
			batchv1.SchemeGroupVersion.WithKind("Job"):               ofCharts,
			corev1.SchemeGroupVersion.WithKind("Pod"):                ofCharts,
			corev1.SchemeGroupVersion.WithKind("Secret"):             notReleases,
			corev1.SchemeGroupVersion.WithKind("ConfigMap"):          applied,
			corev1.SchemeGroupVersion.WithKind("ServiceAccount"):     applied,
			rbacv1.SchemeGroupVersion.WithKind("ClusterRoleBinding"): applied,
		},
	})
	return controller.NewSharedControllerFactory(caches,
		&controller.SharedControllerFactoryOptions{DefaultWorkers: workers}), nil
}

func slimCaches(core corecontrollers.Interface) error {
	return errors.Join(core.Secret().Informer().SetTransform(slim), core.ConfigMap().Informer().SetTransform(slim))
}

// slim drops the content of objects that the controller did not make. Of a
// user's Secret it needs only to notice a change, for which digests will do.
func slim(object any) (any, error) {
	switch object := object.(type) {
	case *corev1.Secret:
		if object.Type != chart.SecretType {
			object.Annotations, object.ManagedFields = nil, nil
			for key, value := range object.Data {
				digest := sha256.Sum256(value)
				object.Data[key] = digest[:]
			}
		}
	case *corev1.ConfigMap:
		if _, ofChart := ownerOf(object); !ofChart {
			object.Annotations, object.ManagedFields, object.Data, object.BinaryData = nil, nil, nil, nil
		}
	}
	return object, nil
}
