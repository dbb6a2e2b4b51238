package health

import (
	"cmp"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"knarr/internal/addon/live"
)

const (
	// ChartReady is the condition that knarr adds to helm-controller's own.
	ChartReady = "Ready"
	// ChartFailed is helm-controller's condition for a chart that needs a person's help.
	ChartFailed = "Failed"
	// ManagedBy is the annotation by which a controller claims a HelmChart.
	ManagedBy = "helmcharts.cattle.io/managed-by"
	// HelmController is knarr's value for ManagedBy, the same as k3s's.
	HelmController = "helm-controller"

	unmanaged = "helmcharts.helm.cattle.io/unmanaged"
)

// Helm marks each object of a release with these, but not its hooks.
const (
	ReleaseNameAnnotation      = "meta.helm.sh/release-name"
	ReleaseNamespaceAnnotation = "meta.helm.sh/release-namespace"
)

// ChartStatus is a HelmChart's status.
type ChartStatus struct {
	JobName    string           `json:"jobName"`
	Conditions []ChartCondition `json:"conditions"`
	// ObservedGeneration and ObservedConfig say which HelmChart and which
	// HelmChartConfig the conditions are about.
	ObservedGeneration int64  `json:"observedGeneration"`
	ObservedConfig     string `json:"observedConfig"`
	// ReleaseNamespace is where the release is, also after spec.targetNamespace has changed.
	ReleaseNamespace string `json:"releaseNamespace,omitempty"`
}

// ChartCondition is one of a HelmChart's conditions.
type ChartCondition struct {
	Type    string                 `json:"type"`
	Status  metav1.ConditionStatus `json:"status"`
	Reason  string                 `json:"reason,omitempty"`
	Message string                 `json:"message,omitempty"`
}

// ConfigVersion identifies one generation of a HelmChartConfig. The UID is in
// it because a re-created object counts from 1 again.
func ConfigVersion(config metav1.Object) string {
	return fmt.Sprintf("%s/%d", config.GetUID(), config.GetGeneration())
}

// Ignored says why the controller leaves a HelmChart alone, or returns "".
func Ignored(annotations map[string]string, hasSource bool) string {
	_, optedOut := annotations[unmanaged]
	manager, claimed := annotations[ManagedBy]
	switch {
	case optedOut:
		return "ignored, as it has the annotation " + unmanaged
	case claimed && manager != HelmController:
		return fmt.Sprintf("ignored, as it is managed by %q", manager)
	case !hasSource:
		return "ignored, as it has neither spec.chart nor spec.chartContent"
	}
	return ""
}

// FailedError is a problem that waiting is not expected to cure.
type FailedError string

func (e FailedError) Error() string { return string(e) }

// releaseProblem returns "" if the release has rolled out for exactly these generations
// of a HelmChart and its HelmChartConfig, which may be nil. Otherwise it says
// what the chart waits for, or returns a FailedError.
func releaseProblem(chart, config *live.Object) (string, error) {
	var typed struct {
		Spec struct {
			Chart        string `json:"chart"`
			ChartContent string `json:"chartContent"`
		} `json:"spec"`
		Status ChartStatus `json:"status"`
	}
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(chart.Object, &typed); err != nil {
		return "", fmt.Errorf("unreadable: %w", err)
	}
	if why := Ignored(chart.GetAnnotations(), typed.Spec.Chart != "" || typed.Spec.ChartContent != ""); why != "" {
		return why, nil
	}
	configVersion := ""
	if config != nil {
		configVersion = ConfigVersion(config)
	}
	const unseen = "waiting for the Helm controller"
	if typed.Status.ObservedGeneration != chart.GetGeneration() || typed.Status.ObservedConfig != configVersion {
		return unseen, nil
	}
	ready, failed := typed.Status.condition(ChartReady), typed.Status.condition(ChartFailed)
	switch {
	case ready.Status == metav1.ConditionTrue:
		return "", nil
	case failed.Status == metav1.ConditionTrue:
		return "", FailedError(failed.Message)
	}
	return cmp.Or(ready.Message, unseen), nil
}

func (s ChartStatus) condition(kind string) ChartCondition {
	for _, condition := range s.Conditions {
		if condition.Type == kind {
			return condition
		}
	}
	return ChartCondition{}
}
