package helm

import (
	"errors"
	"fmt"
	"slices"

	helmv1 "github.com/k3s-io/helm-controller/pkg/apis/helm.cattle.io/v1"
	"github.com/rancher/wrangler/v3/pkg/generic"
	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/client-go/tools/cache"
)

// handleIfChanged spares the controller a deployed chart of which only the
// workloads have changed. It would read the release's records each time, and
// would start a Job in the middle of someone's own helm command.
func (w *watcher) handleIfChanged(c *helmv1.HelmChart, job *batchv1.Job, handle chartHandler) error {
	key := cache.MetaObjectToName(c).String()
	inputs := w.inputVersions(c, job)
	if deployed, _ := w.deployedInputs.Load(key); deployed == inputs {
		return generic.ErrSkip
	}
	w.deployedInputs.Delete(key)
	_, result := handle(withLiteralValues(c))
	if errors.Is(result, generic.ErrSkip) && job != nil && hasCondition(job, batchv1.JobComplete) {
		w.deployedInputs.Store(key, inputs)
	}
	return result
}

// inputVersions changes whenever anything does from which the controller makes a Job.
func (w *watcher) inputVersions(c *helmv1.HelmChart, job *batchv1.Job) string {
	versions := fmt.Sprint(c.UID, c.Generation, c.Annotations, w.configVersion(c))
	if job != nil {
		versions += " " + job.ResourceVersion
	}
	secrets := c.Spec.ValuesSecrets
	if config, absent := w.configs.Cache().Get(c.Namespace, c.Name); absent == nil {
		secrets = slices.Concat(secrets, config.Spec.ValuesSecrets)
	}
	for _, listed := range secrets {
		if secret, absent := w.core.Secret().Cache().Get(c.Namespace, listed.Name); absent == nil {
			versions += " " + secret.ResourceVersion
		}
	}
	return versions
}
