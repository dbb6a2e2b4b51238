package helm

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	helmv1 "github.com/k3s-io/helm-controller/pkg/apis/helm.cattle.io/v1"
	helmcontrollers "github.com/k3s-io/helm-controller/pkg/generated/controllers/helm.cattle.io/v1"
	"github.com/rancher/wrangler/v3/pkg/apply"
	batchcontrollers "github.com/rancher/wrangler/v3/pkg/generated/controllers/batch/v1"
	corecontrollers "github.com/rancher/wrangler/v3/pkg/generated/controllers/core/v1"
	"github.com/rancher/wrangler/v3/pkg/generic"
	batchv1 "k8s.io/api/batch/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"knarr/internal/addon/health"
	"knarr/internal/addon/podsettings"
)

// recheckDelay spaces the looks at a chart while it waits for something that
// no watch reports.
const recheckDelay = 5 * time.Second

// slowestRecheck is that delay for pods that have been in trouble for long.
const slowestRecheck = time.Minute

// maxReleaseName is Helm's limit.
const maxReleaseName = 53

// RemoveFinalizer holds a deleted chart until its uninstall Job is complete.
const RemoveFinalizer = "wrangler.cattle.io/on-helm-chart-remove"

// watcher runs helm-controller's handlers and writes each HelmChart's status.
type watcher struct {
	log     *slog.Logger
	charts  helmcontrollers.HelmChartController
	configs helmcontrollers.HelmChartConfigController
	jobs    batchcontrollers.JobController
	core    corecontrollers.Interface
	// jobAccess applies what a Job has only while it runs.
	jobAccess apply.Apply
	// updatePolicy brings the admission policy up to date with the cached charts.
	updatePolicy func() error
	// workloadProblem says what keeps a chart's release from having rolled out, or is "".
	workloadProblem func(*helmv1.HelmChart) (string, error)
	// deployedInputs maps the key of each deployed chart to its inputVersions.
	deployedInputs sync.Map
}

func isIgnored(c *helmv1.HelmChart) bool {
	return health.Ignored(c.Annotations, c.Spec.Chart != "" || c.Spec.ChartContent != "") != ""
}

// onChange wraps the handler that makes the install Job.
func (w *watcher) onChange(c *helmv1.HelmChart, handle chartHandler) (*helmv1.HelmChart, error) {
	if c.DeletionTimestamp != nil {
		return c, nil
	}
	if _, claimed := c.Annotations[health.ManagedBy]; !claimed {
		// The controller's own claim would store the escaped copy below.
		patch := `{"metadata":{"annotations":{"` + health.ManagedBy + `":"` + health.HelmController + `"}}}`
		return orGone(w.charts.Patch(c.Namespace, c.Name, types.MergePatchType, []byte(patch)))
	}
	if c.Annotations[InheritedAnnotation] != "" {
		return w.keepInherited(c)
	}
	config, job := w.configVersion(c), w.job(c)
	if len(c.Name) > maxReleaseName {
		return orGone(w.writeStatus(c, config, job != nil, state{reason: reasonLongName, message: fmt.Sprintf(
			"the name has %d characters, and Helm allows a release %d: use a shorter one", len(c.Name), maxReleaseName)}))
	}
	result := w.handleIfChanged(c, job, handle)
	if config != w.configVersion(c) || job != w.job(c) {
		// It is unknown which of the two the handler saw, and the event brings another turn.
		return c, nil
	}
	return w.report(c, config, job, result)
}

// onRemove wraps the handler that adds the finalizer and makes the uninstall Job.
func (w *watcher) onRemove(c *helmv1.HelmChart, handle chartHandler) (*helmv1.HelmChart, error) {
	if c.DeletionTimestamp == nil {
		// A conflict means that a newer version is on its way.
		if _, err := handle(c); !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
			return c, err
		}
		return c, nil
	}
	if !slices.Contains(c.Finalizers, RemoveFinalizer) {
		return c, nil
	}
	// Deleting a namespace takes no release in another with it, and an uninstall
	// that needs the namespace's Secrets or runs hooks in it would never end.
	switch terminating, err := w.namespaceIsTerminating(c); {
	case err != nil:
		return orGone(nil, err)
	case terminating, len(c.Name) > maxReleaseName:
		return w.removeFinalizerOf(c)
	}
	job := w.job(c)
	finalized, result := handle(c)
	if result == nil || apierrors.IsConflict(result) || apierrors.IsNotFound(result) {
		// Seeing the finalizer gone keeps the queue from uninstalling a stale copy again.
		return finalized, nil
	}
	return w.report(c, "", job, result)
}

// report turns a handler's result into the chart's status.
func (w *watcher) report(c *helmv1.HelmChart, config string, job *batchv1.Job, result error) (*helmv1.HelmChart, error) {
	state, err := w.assess(c, job, result)
	if err != nil {
		return c, err
	}
	if state.recheck > 0 {
		w.charts.EnqueueAfter(c.Namespace, c.Name, state.recheck)
	}
	latest, err := orGone(w.writeStatus(c, config, job != nil, state))
	if state.reason == reasonNoJob {
		// Returning it retries with a growing delay.
		err = errors.Join(err, result)
	}
	return latest, err
}

func (w *watcher) configVersion(c *helmv1.HelmChart) string {
	config, absent := w.configs.Cache().Get(c.Namespace, c.Name)
	if absent != nil {
		return ""
	}
	return health.ConfigVersion(config)
}

// withLiteralValues escapes spec.set, which becomes the container's arguments:
// the kubelet would expand $(NAME) in them and turn $$ into $.
func withLiteralValues(c *helmv1.HelmChart) *helmv1.HelmChart {
	c = c.DeepCopy()
	for key, value := range c.Spec.Set {
		if value.Type == intstr.String {
			c.Spec.Set[key] = intstr.FromString(podsettings.Literal(value.StrVal))
		}
	}
	return c
}

// orGone ends the work on a chart that was deleted meanwhile.
func orGone(c *helmv1.HelmChart, err error) (*helmv1.HelmChart, error) {
	switch {
	case apierrors.IsNotFound(err):
		return nil, generic.ErrSkip
	case err != nil:
		return nil, err
	}
	return c, nil
}
