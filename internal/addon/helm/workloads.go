package helm

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	helmv1 "github.com/k3s-io/helm-controller/pkg/apis/helm.cattle.io/v1"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/metadata/metadatainformer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"knarr/internal/addon/health"
)

const (
	managedByHelm = "app.kubernetes.io/managed-by=Helm"
	byRelease     = "release"
	// rolloutGatherTime merges the events of a rollout into fewer looks at its chart.
	rolloutGatherTime = 500 * time.Millisecond
)

func workloadResources() []schema.GroupVersionResource {
	apps := appsv1.SchemeGroupVersion
	return []schema.GroupVersionResource{
		apps.WithResource("deployments"), apps.WithResource("daemonsets"), apps.WithResource("statefulsets"),
		batchv1.SchemeGroupVersion.WithResource("jobs"),
	}
}

// workloads knows the names of each release's workloads, in whichever namespace.
type workloads struct {
	indexes map[schema.GroupVersionResource]cache.Indexer
	client  dynamic.Interface
	health  health.Checker
}

// watchWorkloads returns once the existing workloads are known.
func watchWorkloads(
	ctx context.Context, api *rest.Config, client kubernetes.Interface, changed func(metav1.Object),
) (*workloads, error) {
	objects, objectsErr := dynamic.NewForConfig(api)
	names, namesErr := metadata.NewForConfig(api)
	if err := errors.Join(objectsErr, namesErr); err != nil {
		return nil, err
	}
	all := &workloads{
		indexes: map[schema.GroupVersionResource]cache.Indexer{}, client: objects,
		health: health.Checker{Client: client},
	}
	var synced []cache.DoneChecker
	for _, resource := range workloadResources() {
		informer := metadatainformer.NewFilteredMetadataInformer(names, resource, metav1.NamespaceAll, 0,
			cache.Indexers{byRelease: indexByRelease},
			func(options *metav1.ListOptions) { options.LabelSelector = managedByHelm }).Informer()
		if err := errors.Join(informer.SetTransform(withoutManagedFields), onEvent(informer, changed)); err != nil {
			return nil, err
		}
		go informer.RunWithContext(ctx)
		all.indexes[resource], synced = informer.GetIndexer(), append(synced, informer.HasSyncedChecker())
	}
	cache.WaitFor(ctx, "", synced...)
	return all, ctx.Err()
}

func withoutManagedFields(item any) (any, error) {
	if object, ok := item.(metav1.Object); ok {
		object.SetManagedFields(nil)
	}
	return item, nil
}

func indexByRelease(item any) ([]string, error) {
	if object, ok := item.(metav1.Object); ok && object.GetDeletionTimestamp() == nil {
		return []string{releaseOfObject(object).String()}, nil
	}
	return nil, nil
}

func releaseOfObject(object metav1.Object) types.NamespacedName {
	annotations := object.GetAnnotations()
	return types.NamespacedName{
		Namespace: annotations[health.ReleaseNamespaceAnnotation], Name: annotations[health.ReleaseNameAnnotation],
	}
}

func releaseOf(c *helmv1.HelmChart) types.NamespacedName {
	return types.NamespacedName{Namespace: cmp.Or(c.Spec.TargetNamespace, c.Namespace), Name: c.Name}
}

// problem describes the first workload of a release that has not rolled out, or is "".
func (w *workloads) problem(ctx context.Context, release types.NamespacedName) (string, error) {
	for _, resource := range workloadResources() {
		keys, err := w.indexes[resource].IndexKeys(byRelease, release.String())
		if err != nil {
			return "", err
		}
		slices.Sort(keys)
		for _, key := range keys {
			if problem, err := w.problemOf(ctx, resource, key); problem != "" || err != nil {
				return problem, err
			}
		}
	}
	return "", nil
}

func (w *workloads) problemOf(ctx context.Context, resource schema.GroupVersionResource, key string) (string, error) {
	name, err := cache.ParseObjectName(key)
	if err != nil {
		return "", err
	}
	workload, err := w.client.Resource(resource).Namespace(name.Namespace).Get(ctx, name.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return "", nil
	}
	if err != nil {
		return "", err
	}
	problem, err := w.health.Problem(ctx, workload)
	if problem == "" {
		return "", err
	}
	return workload.GetKind() + " " + key + ": " + problem, err
}

func (w *watcher) wakeChartOfWorkload(workload metav1.Object) {
	// Listing a cache cannot fail.
	charts, _ := w.charts.Cache().List(metav1.NamespaceAll, labels.Everything())
	for _, c := range charts {
		if releaseOf(c) == releaseOfObject(workload) {
			w.charts.EnqueueAfter(c.Namespace, c.Name, rolloutGatherTime)
		}
	}
}
