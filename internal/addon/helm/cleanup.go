package helm

import (
	"errors"
	"slices"

	helmv1 "github.com/k3s-io/helm-controller/pkg/apis/helm.cattle.io/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
)

// maintain runs before the controller's handlers. The chart is nil once it is gone.
func (w *watcher) maintain(key string, c *helmv1.HelmChart) (*helmv1.HelmChart, error) {
	name, err := cache.ParseObjectName(key)
	if err != nil {
		return c, err
	}
	if c == nil {
		w.deployedInputs.Delete(key)
	}
	owner := name.AsNamespacedName()
	accessErr := w.syncJobAccess(owner, w.job(c))
	if accessErr != nil && isTransient(accessErr) {
		w.charts.EnqueueAfter(owner.Namespace, owner.Name, recheckDelay)
		accessErr = nil
	}
	return c, errors.Join(w.updatePolicy(), accessErr, w.deleteUnused(owner, c))
}

func (w *watcher) cachedCharts() ([]*helmv1.HelmChart, []*helmv1.HelmChartConfig, error) {
	charts, chartsErr := w.charts.Cache().List(metav1.NamespaceAll, labels.Everything())
	configs, configsErr := w.configs.Cache().List(metav1.NamespaceAll, labels.Everything())
	return charts, configs, errors.Join(chartsErr, configsErr)
}

// deleteUnused deletes the objects that a chart has no more use for. Kubernetes does
// not collect those whose owner is in another namespace.
func (w *watcher) deleteUnused(owner types.NamespacedName, c *helmv1.HelmChart) error {
	if c != nil && isIgnored(c) {
		return nil
	}
	installing, deleting := c != nil && c.DeletionTimestamp == nil, c != nil && c.DeletionTimestamp != nil
	var all error
	for _, part := range []struct {
		prefix string
		place  func(namespace, name string) string
		client deleter
		needed bool
	}{
		// An install Job's next retry would put back what is being uninstalled.
		{installJobPrefix, placedJobName, w.jobs, installing},
		{valuesPrefix, placedName, w.core.Secret(), installing},
		{contentPrefix, placedName, w.core.ConfigMap(), installing},
		{deleteJobPrefix, placedJobName, w.jobs, deleting},
		{accountPrefix, placedName, w.core.ServiceAccount(), c != nil},
	} {
		name := part.prefix + owner.Name
		if !part.needed {
			all = errors.Join(all, deleteOwned(part.client, owner, jobNamespace, part.place(owner.Namespace, name)))
		}
		if owner.Namespace != jobNamespace {
			// k3s and knarr's first release put them beside the chart.
			all = errors.Join(all, deleteOwned(part.client, owner, owner.Namespace, name))
		}
	}
	return all
}

type deleter interface {
	Informer() cache.SharedIndexInformer
	Delete(namespace, name string, options *metav1.DeleteOptions) error
}

// deleteOwned deletes an object if it was applied for this chart.
func deleteOwned(client deleter, owner types.NamespacedName, namespace, name string) error {
	cached, _, err := client.Informer().GetStore().GetByKey(namespace + "/" + name)
	object, exists := cached.(metav1.Object)
	if err != nil || !exists || object.GetDeletionTimestamp() != nil {
		return err
	}
	if actual, found := ownerOf(object); !found || actual != owner {
		return nil
	}
	err = client.Delete(namespace, name, &metav1.DeleteOptions{
		Preconditions:     metav1.NewUIDPreconditions(string(object.GetUID())),
		PropagationPolicy: new(metav1.DeletePropagationBackground),
	})
	if apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
		return nil
	}
	return err
}

// namespaceIsTerminating reports whether a chart's namespace is being deleted.
func (w *watcher) namespaceIsTerminating(c *helmv1.HelmChart) (bool, error) {
	namespace, err := w.core.Namespace().Get(c.Namespace, metav1.GetOptions{})
	if err != nil {
		return false, err
	}
	return namespace.DeletionTimestamp != nil, nil
}

// removeFinalizerOf lets a chart go without an uninstall.
func (w *watcher) removeFinalizerOf(c *helmv1.HelmChart) (*helmv1.HelmChart, error) {
	released := c.DeepCopy()
	released.Finalizers = slices.DeleteFunc(released.Finalizers, func(name string) bool {
		return name == RemoveFinalizer
	})
	updated, err := w.charts.Update(released)
	if apierrors.IsConflict(err) {
		// A newer version is on its way.
		return c, nil
	}
	return orGone(updated, err)
}
