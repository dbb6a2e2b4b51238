package deploy

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"knarr/internal/addon/adapt"
	"knarr/internal/base/kubeclient"
	"knarr/internal/base/retry"
	"knarr/internal/base/wakeup"
	knarrv1 "knarr/pkg/apis/knarr/v1"
)

// configWatch follows the AddonConfigs, and keeps a record of each. In a
// cluster that has neither, it is one watch of metadata.
type configWatch struct {
	d *deployer
	// present lists the AddonConfigs.
	present  func() []*knarrv1.AddonConfig
	onDemand kubeclient.OnDemand[*knarrv1.AddonConfig]
	// records is nil until there may be one.
	records atomic.Pointer[cache.Store]
}

func newConfigWatch(d *deployer, api *rest.Config) (*configWatch, error) {
	client, err := knarrv1.NewClient(api)
	w := &configWatch{d: d}
	w.onDemand = kubeclient.OnDemand[*knarrv1.AddonConfig]{
		API: api, Client: client.REST, Resource: adapt.Resource(), Example: &knarrv1.AddonConfig{},
	}
	w.present = w.onDemand.List
	return w, err
}

// start returns once all is right.
func (w *configWatch) start(ctx context.Context) error {
	changed := wakeup.New()
	keepRecords := sync.OnceFunc(func() { w.keepRecords(ctx, changed) })
	w.onDemand.Changed = func() {
		keepRecords()
		changed.Raise()
		w.d.wakeAll()
	}
	if err := w.onDemand.Start(ctx, w.d.log); err != nil {
		return err
	}
	return retry.Until(ctx, w.d.log, "the records of AddonConfigs", func() error {
		records, err := w.d.health.Client.CoreV1().ConfigMaps(metav1.NamespaceSystem).
			List(ctx, metav1.ListOptions{LabelSelector: adapt.RecordLabel})
		if err == nil && len(records.Items) > 0 {
			keepRecords()
		}
		return err
	})
}

// keepRecords returns once the existing records are known.
func (w *configWatch) keepRecords(ctx context.Context, changed wakeup.Signal) {
	records := w.d.watches.informerOf(corev1.SchemeGroupVersion.WithResource("configmaps"), metav1.NamespaceSystem,
		metav1.ListOptions{LabelSelector: adapt.RecordLabel})
	// This fails only on an informer that has been stopped.
	_ = runInformer(ctx, records, func(metav1.Object) { w.d.wakeAll() })
	cache.WaitFor(ctx, "", records.HasSyncedChecker())
	w.records.Store(new(records.GetStore()))
	go func() {
		// This fails only when ctx ends.
		_ = kubeclient.ReconcileOn(ctx, w.d.log, "the records of AddonConfigs to be written", changed,
			func() error { return w.writeRecords(ctx) }, records)
	}()
}

func (w *configWatch) writeRecords(ctx context.Context) error {
	all := w.all()
	client := w.d.health.Client.CoreV1().ConfigMaps(metav1.NamespaceSystem)
	for _, config := range all.Present {
		record := adapt.RecordOf(config)
		if slices.Contains(all.Records, record) {
			continue
		}
		// The user may just have deleted both.
		if err := w.confirm(ctx, all); err != nil {
			return err
		}
		_, err := client.Create(ctx, record.ConfigMap(), metav1.CreateOptions{})
		if apierrors.IsAlreadyExists(err) {
			_, err = client.Update(ctx, record.ConfigMap(), metav1.UpdateOptions{})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (w *configWatch) all() adapt.Configs {
	all := adapt.Configs{Present: w.present()}
	if store := w.records.Load(); store != nil {
		for _, object := range kubeclient.Cached[metav1.Object](*store) {
			all.Records = append(all.Records, adapt.ParseRecord(object))
		}
	}
	return all
}

// confirm fails unless the API has these very AddonConfigs. The news of a file can
// overtake that of an AddonConfig that was created before it.
func (w *configWatch) confirm(ctx context.Context, known adapt.Configs) error {
	stored, err := w.d.cluster.Versions(ctx, adapt.Resource())
	if err != nil {
		return fmt.Errorf("read the AddonConfigs: %w", err)
	}
	cached := map[string]string{}
	for _, config := range known.Present {
		cached[config.Name] = config.ResourceVersion
	}
	if !maps.Equal(stored, cached) {
		return errors.New("the AddonConfigs have changed, and are being read")
	}
	return nil
}
