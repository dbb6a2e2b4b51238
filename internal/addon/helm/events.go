package helm

import (
	"cmp"
	"errors"
	"maps"
	"slices"

	"github.com/k3s-io/helm-controller/pkg/controllers/chart"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/tools/cache"

	"knarr/internal/base/kubeclient"
)

// watch adds the events that the controller misses, or acts on a second late.
func (w *watcher) watch(bindings cache.SharedIndexInformer) error {
	return errors.Join(
		onEvent(w.configs.Informer(), func(config metav1.Object) {
			w.charts.Enqueue(config.GetNamespace(), config.GetName())
		}),
		onEvent(w.core.Pod().Informer(), w.wakeChartOfPod),
		onEvent(w.jobs.Informer(), w.wakeOwner),
		onEvent(bindings, w.wakeOwner),
		onEvent(w.core.ServiceAccount().Informer(), w.wakeOwner),
		onEvent(w.core.ConfigMap().Informer(), w.wakeOwner),
		onEvent(w.core.Secret().Informer(), func(secret metav1.Object) {
			w.wakeOwner(secret)
			w.wakeCopiers(secret)
		}))
}

func (w *watcher) wakeChartOfPod(pod metav1.Object) {
	if pod.GetNamespace() == jobNamespace {
		namespace := cmp.Or(pod.GetLabels()[chartNamespaceLabel], jobNamespace)
		w.charts.Enqueue(namespace, pod.GetLabels()[chart.LabelChartName])
	}
}

func (w *watcher) wakeOwner(object metav1.Object) {
	if owner, found := ownerOf(object); found && cmp.Or(object.GetNamespace(), jobNamespace) == jobNamespace {
		w.charts.Enqueue(owner.Namespace, owner.Name)
	}
}

// wakeCopiers passes a new or corrected Secret on to the Jobs that are still trying.
func (w *watcher) wakeCopiers(secret metav1.Object) {
	fromNamespace := labels.SelectorFromValidatedSet(labels.Set{chartNamespaceLabel: secret.GetNamespace()})
	// Listing a cache cannot fail.
	jobs, _ := w.jobs.Cache().List(jobNamespace, fromNamespace)
	for _, job := range jobs {
		if !isFinished(job) && slices.Contains(slices.Collect(maps.Values(originalNames(job))), secret.GetName()) {
			w.wakeOwner(job)
		}
	}
}

func onEvent(source cache.SharedIndexInformer, handle func(metav1.Object)) error {
	_, err := source.AddEventHandler(kubeclient.ObjectHandler(handle))
	return err
}
