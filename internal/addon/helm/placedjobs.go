package helm

import (
	"slices"
	"strings"

	batchcontrollers "github.com/rancher/wrangler/v3/pkg/generated/controllers/batch/v1"
	"github.com/rancher/wrangler/v3/pkg/generic"
	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/record"
)

// placedGroup is the API for Jobs that helm-controller is given. It looks for a
// Job beside its chart, and is shown the one in jobNamespace.
type placedGroup struct {
	batchcontrollers.Interface
	watcher *watcher
}

func (g placedGroup) Job() batchcontrollers.JobController {
	return placedJobs{g.Interface.Job(), g.watcher}
}

type placedJobs struct {
	batchcontrollers.JobController
	watcher *watcher
}

// startError says why a new Job stays suspended.
type startError struct{ error }

// Patch is how the controller resumes a Job, which it creates suspended.
func (j placedJobs) Patch(
	namespace, name string, kind types.PatchType, data []byte, subresources ...string,
) (*batchv1.Job, error) {
	name = placedJobName(namespace, name)
	if job, absent := j.JobController.Cache().Get(jobNamespace, name); absent == nil && isUnstarted(job) {
		if err := j.watcher.prepare(job); err != nil {
			return nil, startError{err}
		}
	}
	return j.JobController.Patch(jobNamespace, name, kind, data, subresources...)
}

func (j placedJobs) Cache() generic.CacheInterface[*batchv1.Job] {
	return placedJobCache{j.JobController.Cache()}
}

type placedJobCache struct {
	generic.CacheInterface[*batchv1.Job]
}

// Get restores the pod template, since the controller replaces a Job that differs from its own.
func (c placedJobCache) Get(namespace, name string) (*batchv1.Job, error) {
	job, err := c.CacheInterface.Get(jobNamespace, placedJobName(namespace, name))
	if err != nil {
		return nil, err
	}
	return unplaced(job), nil
}

// placedEvents makes the controller's events name the Job where it really is.
type placedEvents struct{ record.EventRecorder }

func (e placedEvents) Eventf(object runtime.Object, kind, reason, format string, args ...any) {
	e.EventRecorder.Eventf(object, kind, reason, format, withPlacedJob(format, args)...)
}

func (e placedEvents) AnnotatedEventf(
	object runtime.Object, annotations map[string]string, kind, reason, format string, args ...any,
) {
	e.EventRecorder.AnnotatedEventf(object, annotations, kind, reason, format, withPlacedJob(format, args)...)
}

func withPlacedJob(format string, args []any) []any {
	before, _, found := strings.Cut(format, "Job %s/%s")
	at := strings.Count(before, "%")
	if !found || at+2 > len(args) {
		return args
	}
	namespace, _ := args[at].(string)
	name, _ := args[at+1].(string)
	return slices.Replace(slices.Clone(args), at, at+2, any(jobNamespace), any(placedJobName(namespace, name)))
}
