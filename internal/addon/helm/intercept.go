package helm

import (
	"context"
	"strings"

	helmv1 "github.com/k3s-io/helm-controller/pkg/apis/helm.cattle.io/v1"
	helmcontrollers "github.com/k3s-io/helm-controller/pkg/generated/controllers/helm.cattle.io/v1"
	"github.com/rancher/wrangler/v3/pkg/generic"
	"k8s.io/apimachinery/pkg/runtime"
)

// watchedGroup is the API that helm-controller is given. Only the controller
// can tell whether a Job matches a chart, and it says so only in what its
// handler returns, so the watcher runs that handler.
type watchedGroup struct {
	helmcontrollers.Interface
	watcher *watcher
}

func (g watchedGroup) HelmChart() helmcontrollers.HelmChartController {
	return watchedCharts{g.Interface.HelmChart(), g.watcher}
}

// chartHandler returns the chart as it left it, or nil if it has no newer one.
type chartHandler func(*helmv1.HelmChart) (*helmv1.HelmChart, error)

type watchedCharts struct {
	helmcontrollers.HelmChartController
	watcher *watcher
}

func (c watchedCharts) AddGenericHandler(ctx context.Context, name string, handler generic.Handler) {
	var wrap func(*helmv1.HelmChart, chartHandler) (*helmv1.HelmChart, error)
	switch {
	case strings.HasSuffix(name, "-chart-registration"):
		wrap = c.watcher.onChange
	case name == "on-helm-chart-remove":
		wrap = c.watcher.onRemove
	default:
		c.HelmChartController.AddGenericHandler(ctx, name, handler)
		return
	}
	c.HelmChartController.AddGenericHandler(ctx, name, func(key string, object runtime.Object) (runtime.Object, error) {
		chart, ok := object.(*helmv1.HelmChart)
		if !ok || chart == nil || isIgnored(chart) {
			return object, nil
		}
		latest, err := wrap(chart, func(chart *helmv1.HelmChart) (*helmv1.HelmChart, error) {
			result, err := handler(key, chart)
			updated, _ := result.(*helmv1.HelmChart)
			return updated, err
		})
		if latest == nil {
			return object, err
		}
		return latest, err
	})
}

// UpdateStatus leaves the status to the watcher, which writes the controller's
// conditions together with its own. Two writers would erase each other's.
func (watchedCharts) UpdateStatus(chart *helmv1.HelmChart) (*helmv1.HelmChart, error) {
	return chart, nil
}
