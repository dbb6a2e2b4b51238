package helm

import (
	"errors"
	"testing"

	helmv1 "github.com/k3s-io/helm-controller/pkg/apis/helm.cattle.io/v1"
	"github.com/rancher/wrangler/v3/pkg/generic"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestAssess(t *testing.T) {
	jobThatIs := func(outcome batchv1.JobConditionType) *batchv1.Job {
		return &batchv1.Job{
			ObjectMeta: metav1.ObjectMeta{Name: "job"},
			Status:     batchv1.JobStatus{Conditions: []batchv1.JobCondition{{Type: outcome, Status: corev1.ConditionTrue}}},
		}
	}
	complete, failed := jobThatIs(batchv1.JobComplete), jobThatIs(batchv1.JobFailed)
	const waiting = "waiting for Job helm-install-web"
	for _, test := range []struct {
		name            string
		job             *batchv1.Job
		result          error
		workloadProblem string
		reason, message string
		failed          bool
	}{
		{"new Job", nil, nil, "", reasonProgressing, waiting, false},
		{"lagging cache", nil, errors.New("already exists"), "", reasonProgressing, waiting, false},
		{"refused Job", nil, errors.New("quota"), "", reasonNoJob, "cannot create the Job: quota", true},
		{"held Job", nil, startError{errors.New("denied")}, "", reasonNoJob, "cannot start the Job: denied", true},
		{"deployed", complete, generic.ErrSkip, "", reasonDeployed, "", false},
		{"pods missing", complete, generic.ErrSkip, "no pods", reasonRollingOut, "no pods", false},
		{"no retries", failed, generic.ErrSkip, "", reasonGaveUp, "Job job has no retries left", true},
	} {
		t.Run(test.name, func(t *testing.T) {
			w := &watcher{workloadProblem: func(*helmv1.HelmChart) (string, error) { return test.workloadProblem, nil }}
			chart := &helmv1.HelmChart{ObjectMeta: metav1.ObjectMeta{Namespace: jobNamespace, Name: "web"}}
			got, err := w.assess(chart, test.job, test.result)
			if err != nil || got.reason != test.reason || got.message != test.message {
				t.Errorf("got %+v and %v", got, err)
			}
			all := conditions(chart, test.job != nil, got)
			isFailed, isReady := all[1].Status == metav1.ConditionTrue, all[2].Status == metav1.ConditionTrue
			if isFailed != test.failed || isReady != (test.reason == reasonDeployed) {
				t.Errorf("the conditions are %+v", all)
			}
		})
	}
}
