package helm

import (
	"slices"

	helmv1 "github.com/k3s-io/helm-controller/pkg/apis/helm.cattle.io/v1"
	"github.com/k3s-io/helm-controller/pkg/controllers/chart"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// controllersJobName is what helm-controller calls a chart's present Job.
func controllersJobName(c metav1.Object) string {
	if c.GetDeletionTimestamp() != nil {
		return deleteJobPrefix + c.GetName()
	}
	return installJobPrefix + c.GetName()
}

// jobName is the name of that Job in jobNamespace.
func jobName(c *helmv1.HelmChart) string {
	return placedJobName(c.Namespace, controllersJobName(c))
}

// job returns the cache's own copy of the chart's Job, or nil. The chart may be nil.
func (w *watcher) job(c *helmv1.HelmChart) *batchv1.Job {
	if c == nil {
		return nil
	}
	job, absent := w.jobs.Cache().Get(jobNamespace, jobName(c))
	if absent != nil {
		return nil
	}
	return job
}

func hasCondition(job *batchv1.Job, kind batchv1.JobConditionType) bool {
	return slices.ContainsFunc(job.Status.Conditions, func(condition batchv1.JobCondition) bool {
		return condition.Type == kind && condition.Status == corev1.ConditionTrue
	})
}

func isFinished(job *batchv1.Job) bool {
	return hasCondition(job, batchv1.JobComplete) || hasCondition(job, batchv1.JobFailed)
}

// isUnstarted reports whether a Job still waits to be resumed for the first time.
func isUnstarted(job *batchv1.Job) bool {
	return ptr.Deref(job.Spec.Suspend, false) && !isRetired(job)
}

// isRetired reports whether the controller has stopped a Job in order to replace
// it. It never resumes one, even if the chart is changed back meanwhile.
func isRetired(job *batchv1.Job) bool {
	return ptr.Deref(job.Spec.Suspend, false) &&
		(job.Generation > 1 || job.Annotations[chart.AnnotationReplaceWait] != "")
}

// deleteJob deletes a Job unless it has changed since it was cached.
func (w *watcher) deleteJob(job *batchv1.Job) error {
	err := w.jobs.Delete(job.Namespace, job.Name, &metav1.DeleteOptions{
		Preconditions:     &metav1.Preconditions{UID: &job.UID, ResourceVersion: &job.ResourceVersion},
		PropagationPolicy: new(metav1.DeletePropagationBackground),
	})
	if apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
		return nil
	}
	return err
}
