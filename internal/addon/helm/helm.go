// Package helm runs helm-controller, which turns each HelmChart into a Job, and
// reports how that Job is doing.
package helm

import (
	"context"
	"errors"
	"log/slog"
	"strconv"

	helmv1 "github.com/k3s-io/helm-controller/pkg/apis/helm.cattle.io/v1"
	"github.com/k3s-io/helm-controller/pkg/controllers/chart"
	"github.com/k3s-io/helm-controller/pkg/generated/controllers/helm.cattle.io"
	"github.com/rancher/wrangler/v3/pkg/apply"
	"github.com/rancher/wrangler/v3/pkg/generated/controllers/batch"
	"github.com/rancher/wrangler/v3/pkg/generated/controllers/core"
	"github.com/rancher/wrangler/v3/pkg/generated/controllers/rbac"
	"github.com/rancher/wrangler/v3/pkg/schemes"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/metadata/metadatainformer"
	"k8s.io/client-go/rest"

	"knarr/internal/addon/health"
	"knarr/internal/addon/live"
	"knarr/internal/base/kubeclient"
	"knarr/internal/base/oci"
	"knarr/internal/base/retry"
	"knarr/internal/options"
	"knarr/pkg/daemons/config"
)

// workers is how many objects of a kind are handled at once. None of them
// waits for a Job.
const workers = 2

// jobAccessRate replaces wrangler's one apply a second, for which a worker would sleep.
const jobAccessRate = 100

// Run installs the CRDs and manages HelmCharts until ctx ends. With the
// controller disabled, it only takes away the rights that earlier Jobs kept.
func Run(ctx context.Context, log *slog.Logger, api *rest.Config, control *config.Control) error {
	client, clientErr := kubernetes.NewForConfig(api)
	names, namesErr := metadata.NewForConfig(api)
	cluster, clusterErr := live.NewCluster(api)
	if err := errors.Join(clientErr, namesErr, clusterErr); err != nil {
		return err
	}
	old := oldBindings{log: log, client: client, metadata: names, disabled: control.DisableHelmController}
	err := retry.Until(ctx, log, "the removal of HelmCharts' old bindings", func() error { return old.remove(ctx) })
	if err != nil {
		return err
	}
	if control.DisableHelmController {
		<-ctx.Done()
		return nil
	}
	jobs, err := options.ParseHelmJob(control.HelmJobImage, control.ExtraHelmArgs)
	if err != nil {
		return err
	}
	// helm-controller takes these only as package variables.
	chart.DefaultJobImage = oci.InRegistry(control.SystemDefaultRegistry, jobs.Image)
	chart.JobTolerations, chart.JobResources = jobs.Tolerations, jobs.Resources

	if err := retry.Until(ctx, log, "the Helm CRDs", func() error { return installCRDs(ctx, cluster) }); err != nil {
		return err
	}
	policy := &policyWriter{cluster: cluster}
	err = retry.Until(ctx, log, "the Helm admission policy", func() error { return policy.Install(ctx) })
	if err != nil {
		return err
	}
	if err := awaitFirstChart(ctx, names); err != nil {
		return err
	}
	if err := start(ctx, log, api, client, policy, control.ListenPort); err != nil {
		return err
	}
	<-ctx.Done()
	return nil
}

// awaitFirstChart spares a cluster without charts the controller's caches.
func awaitFirstChart(ctx context.Context, client metadata.Interface) error {
	waiting, stop := context.WithCancel(ctx)
	defer stop()
	resource := helmv1.SchemeGroupVersion.WithResource(helmv1.HelmChartResourceName)
	charts := metadatainformer.NewFilteredMetadataInformer(client, resource, metav1.NamespaceAll, 0, nil, nil).Informer()
	go charts.RunWithContext(waiting)
	return kubeclient.Await(waiting, func() bool { return len(charts.GetStore().ListKeys()) > 0 }, charts)
}

func start(
	ctx context.Context, log *slog.Logger, api *rest.Config, client kubernetes.Interface, policy *policyWriter,
	apiPort int,
) error {
	applier, err := apply.NewForConfig(api)
	if err != nil {
		return err
	}
	factory, err := newFactory(api)
	if err != nil {
		return err
	}
	helms, batches := helm.New(factory).V1(), batch.New(factory).V1()
	cores, roles := core.New(factory).V1(), rbac.New(factory).V1()
	if err := slimCaches(cores); err != nil {
		return err
	}
	events := kubeclient.EventsFor(ctx, client, schemes.All, corev1.EventSource{Component: health.HelmController})

	w := &watcher{log: log, charts: helms.HelmChart(), configs: helms.HelmChartConfig(), jobs: batches.Job(), core: cores}
	w.jobAccess = applier.WithCacheTypes(roles.ClusterRoleBinding(), cores.Secret(), cores.ConfigMap()).
		WithRateLimiting(jobAccessRate).WithContext(ctx)
	w.updatePolicy = func() error { return policy.Update(ctx, w.cachedCharts) }
	if err := w.watch(roles.ClusterRoleBinding().Informer()); err != nil {
		return err
	}
	deployed, err := watchWorkloads(ctx, api, client, w.wakeChartOfWorkload)
	if err != nil {
		return err
	}
	w.workloadProblem = func(c *helmv1.HelmChart) (string, error) { return deployed.problem(ctx, releaseOf(c)) }
	w.charts.OnChange(ctx, "knarr-upkeep", w.maintain)
	// Bootstrap jobs run on a server's own network, hence the port that it binds.
	chart.Register(ctx, metav1.NamespaceAll, health.HelmController, jobRole, strconv.Itoa(apiPort),
		applier.WithSetOwnerReference(false, false).WithInjector(place, w.setJobPods).WithContext(ctx),
		placedEvents{events}, placedGroup{batches, w}, cores, watchedGroup{helms, w}, roles)
	return factory.Start(ctx, workers)
}
