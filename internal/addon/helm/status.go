package helm

import (
	"encoding/json"
	"fmt"

	helmv1 "github.com/k3s-io/helm-controller/pkg/apis/helm.cattle.io/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"knarr/internal/addon/health"
)

func readyCondition(c *helmv1.HelmChart) helmv1.HelmChartCondition {
	for _, condition := range c.Status.Conditions {
		if condition.Type == health.ChartReady {
			return condition
		}
	}
	return helmv1.HelmChartCondition{}
}

// writeStatus always patches, because the cached chart lacks our fields. The
// API ignores a patch that changes nothing.
func (w *watcher) writeStatus(c *helmv1.HelmChart, config string, hasJob bool, s state) (*helmv1.HelmChart, error) {
	type identity struct {
		UID types.UID `json:"uid"`
	}
	status := health.ChartStatus{
		JobName: jobName(c), Conditions: conditions(c, hasJob, s),
		ObservedGeneration: c.Generation, ObservedConfig: config,
	}
	// The Job records this too, but a release may be older than the field.
	if isDeployed(s.reason) {
		status.ReleaseNamespace = releaseOf(c).Namespace
	}
	patch, err := json.Marshal(struct {
		Metadata identity           `json:"metadata"`
		Status   health.ChartStatus `json:"status"`
	}{identity{c.UID}, status})
	if err != nil {
		return nil, err
	}
	latest, err := w.charts.Patch(c.Namespace, c.Name, types.MergePatchType, patch, "status")
	if err != nil {
		return nil, err
	}
	if latest.ResourceVersion != c.ResourceVersion && readyCondition(c).Reason != s.reason {
		w.logChange(c, s)
	}
	return latest, nil
}

// logChange leaves out the message, in which Helm may quote secret values.
func (w *watcher) logChange(c *helmv1.HelmChart, s state) {
	name := c.Namespace + "/" + c.Name
	switch s.reason {
	case reasonProgressing, reasonBlocked:
	case reasonDeployed, reasonRollingOut:
		if !isDeployed(readyCondition(c).Reason) {
			w.log.Info("HelmChart " + name + " is deployed")
		}
	default:
		w.log.Warn(fmt.Sprintf("HelmChart %s is failing (%s): see kubectl describe helmchart -n %s %s",
			name, s.reason, c.Namespace, c.Name))
	}
}

// conditions gives JobCreated and Failed the reasons that they have in k3s.
func conditions(c *helmv1.HelmChart, hasJob bool, s state) []health.ChartCondition {
	created := health.ChartCondition{Type: string(helmv1.HelmChartJobCreated), Status: metav1.ConditionFalse}
	if hasJob {
		created.Status, created.Reason = metav1.ConditionTrue, "Job created"
		created.Message = fmt.Sprintf("Applying HelmChart using Job %s/%s", jobNamespace, jobName(c))
	}
	failed := health.ChartCondition{Type: health.ChartFailed, Status: metav1.ConditionFalse}
	failures := map[string]string{
		reasonGaveUp: "Job failed", reasonNoJob: "Job create failed", reasonUnsupported: "Unsupported version",
		reasonRefused: reasonRefused, reasonLongName: reasonLongName,
	}
	if reason, final := failures[s.reason]; final {
		failed.Status, failed.Reason, failed.Message = metav1.ConditionTrue, reason, s.message
	}
	ready := health.ChartCondition{
		Type: health.ChartReady, Status: metav1.ConditionFalse, Reason: s.reason, Message: s.message,
	}
	if s.reason == reasonDeployed {
		ready.Status = metav1.ConditionTrue
	}
	return []health.ChartCondition{created, failed, ready}
}
