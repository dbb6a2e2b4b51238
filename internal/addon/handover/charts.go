package handover

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	helmv1 "github.com/k3s-io/helm-controller/pkg/apis/helm.cattle.io/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"knarr/internal/addon/gatewayapi"
	"knarr/internal/addon/health"
	"knarr/internal/addon/helm"
	"knarr/internal/addon/live"
	"knarr/internal/base/kubeclient"
	"knarr/manifests"
	"knarr/pkg/daemons/config"
)

const (
	traefikChart    = "traefik"
	traefikCRDChart = "traefik-crd"
	gatewayCRDChart = "gateway-api-crd"

	managedByLabel = "app.kubernetes.io/managed-by"
)

func helmCharts() schema.GroupVersionResource {
	return helmv1.SchemeGroupVersion.WithResource(helmv1.HelmChartResourceName)
}

// k3sCharts lists those that k3s's controller had, and that knarr's has not seen.
func (c *cluster) k3sCharts(ctx context.Context) (all []helm.Inputs, err error) {
	charts, chartsErr := listCustom[helmv1.HelmChart](ctx, c, helmCharts())
	configs, configsErr := listCustom[helmv1.HelmChartConfig](ctx, c,
		helmv1.SchemeGroupVersion.WithResource(helmv1.HelmChartConfigResourceName))
	if err := errors.Join(chartsErr, configsErr); err != nil || c.control.DisableHelmController {
		return nil, err
	}
	for _, chart := range charts {
		seen := slices.ContainsFunc(chart.Status.Conditions, func(condition helmv1.HelmChartCondition) bool {
			return condition.Type == health.ChartReady
		})
		if seen || health.Ignored(chart.Annotations, chart.Spec.Chart+chart.Spec.ChartContent != "") != "" {
			continue
		}
		in := helm.Inputs{Chart: chart, Secret: func(name string) (*corev1.Secret, error) {
			return c.client.CoreV1().Secrets(chart.Namespace).Get(ctx, name, metav1.GetOptions{})
		}}
		for _, values := range configs {
			if values.Namespace == chart.Namespace && values.Name == chart.Name {
				in.Config = values
			}
		}
		all = append(all, in)
	}
	return all, nil
}

// isPackagedChart reports whether a chart is k3s's own of this name, and not the user's copy.
func (c *cluster) isPackagedChart(chart *helmv1.HelmChart, name string) bool {
	addon := name
	if name == traefikCRDChart {
		addon = traefikChart
	}
	return chart.Namespace == metav1.NamespaceSystem && chart.Name == name && live.OwnerOf(chart) == addon &&
		strings.HasPrefix(chart.Spec.Chart, staticCharts+name+"-") && !c.isLeftToUser(addon+".yaml")
}

// staysOnK3sTraefik is true if the deployer holds the packaged chart back, as that would be a downgrade.
func (c *cluster) staysOnK3sTraefik(chart string) bool {
	return manifests.IsNewerTraefik(chart) && !slices.Contains(c.control.Enables, config.AddonTraefik)
}

func (c *cluster) holdsOnlyCRDs(chart *helmv1.HelmChart) bool {
	return c.isPackagedChart(chart, traefikCRDChart) || c.isPackagedChart(chart, gatewayCRDChart)
}

func (c *cluster) takeCharts(ctx context.Context) error {
	all, err := c.k3sCharts(ctx)
	for _, in := range all {
		take := c.inheritRelease
		if c.holdsOnlyCRDs(in.Chart) {
			take = c.dropRelease
		}
		if problem := take(ctx, in); problem != nil {
			err = errors.Join(err, fmt.Errorf("the HelmChart %s/%s: %w", in.Chart.Namespace, in.Chart.Name, problem))
		}
	}
	return err
}

// inheritRelease keeps the Helm controller from running a Job for a release that is as it should be.
func (c *cluster) inheritRelease(ctx context.Context, in helm.Inputs) error {
	if in.Chart.Annotations[helm.InheritedAnnotation] != "" {
		return nil
	}
	settled, err := c.isSettled(ctx, in.Chart)
	isTraefik := c.isPackagedChart(in.Chart, traefikChart)
	if err != nil || !settled && !isTraefik {
		return err
	}
	digest, err := in.Digest()
	if err != nil {
		return err
	}
	annotations := changes{helm.InheritedAnnotation: &digest}
	if isTraefik {
		annotations[helm.CheckValuesAnnotation] = new("true")
	}
	return mark(ctx, c.objects, helmCharts(), in.Chart, marks{Annotations: annotations})
}

// isSettled reports whether the release is deployed, and k3s was not about to change it.
func (c *cluster) isSettled(ctx context.Context, chart *helmv1.HelmChart) (bool, error) {
	job, err := c.client.BatchV1().Jobs(chart.Namespace).Get(ctx, "helm-install-"+chart.Name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
	case err != nil || !slices.ContainsFunc(job.Status.Conditions, isComplete):
		return false, err
	}
	resource, namespace, selector := recordsOf(chart)
	records, err := c.names.Resource(resource).Namespace(namespace).List(ctx, selector)
	if err != nil {
		return false, err
	}
	newest, status := 0, ""
	for _, record := range records.Items {
		if revision, _ := strconv.Atoi(record.Labels["version"]); revision > newest {
			newest, status = revision, record.Labels["status"]
		}
	}
	return status == "deployed", nil
}

func isComplete(condition batchv1.JobCondition) bool {
	return condition.Type == batchv1.JobComplete && condition.Status == corev1.ConditionTrue
}

// recordsOf says where Helm keeps the revisions of a chart's release.
func recordsOf(chart *helmv1.HelmChart) (schema.GroupVersionResource, string, metav1.ListOptions) {
	store := "secrets"
	if chart.Spec.Driver == "configmap" {
		store = "configmaps"
	}
	return corev1.SchemeGroupVersion.WithResource(store), cmp.Or(chart.Spec.TargetNamespace, chart.Namespace),
		metav1.ListOptions{LabelSelector: "owner=helm,name=" + chart.Name}
}

// dropRelease removes a chart without uninstalling it, which would delete every object of its CRDs.
// The chart goes last, as it is what has a later run finish the work.
func (c *cluster) dropRelease(ctx context.Context, in helm.Inputs) error {
	chart := in.Chart
	ofHelm, err := c.names.Resource(live.CRDs()).List(ctx, metav1.ListOptions{LabelSelector: managedByLabel + "=Helm"})
	if err != nil {
		return err
	}
	for _, crd := range ofHelm.Items {
		if crd.Annotations[health.ReleaseNameAnnotation] != chart.Name ||
			crd.Annotations[health.ReleaseNamespaceAnnotation] != chart.Namespace {
			continue
		}
		freed := marks{
			Labels:      changes{managedByLabel: nil},
			Annotations: changes{health.ReleaseNameAnnotation: nil, health.ReleaseNamespaceAnnotation: nil},
		}
		if crd.Annotations["gateway.networking.k8s.io/channel"] == "standard" {
			freed.Labels[gatewayapi.PackagedLabel] = new(gatewayapi.PackagedValue)
		}
		if err := mark(ctx, c.objects, live.CRDs(), &crd, freed); err != nil {
			return err
		}
	}
	resource, namespace, selector := recordsOf(chart)
	err = c.names.Resource(resource).Namespace(namespace).DeleteCollection(ctx, metav1.DeleteOptions{}, selector)
	if err == nil {
		err = c.removeFinalizers(ctx, helmCharts(), chart, helm.RemoveFinalizer)
	}
	if err != nil {
		return err
	}
	return kubeclient.IgnoreNotFound(
		c.names.Resource(helmCharts()).Namespace(chart.Namespace).Delete(ctx, chart.Name, metav1.DeleteOptions{}))
}
