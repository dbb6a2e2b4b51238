package kubeclient

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"
)

// OnlyNamed narrows a factory's informers to objects of one name.
func OnlyNamed(name string) informers.SharedInformerOption {
	return informers.WithTweakListOptions(func(options *metav1.ListOptions) {
		options.FieldSelector = fields.OneTermEqualSelector("metadata.name", name).String()
	})
}

// Changes returns a channel that is readable after any of the informers has
// seen a change. Changes that come faster than the reader are merged.
func Changes(sources ...cache.SharedInformer) (<-chan struct{}, error) {
	changed := make(chan struct{}, 1)
	signal := func(any) {
		select {
		case changed <- struct{}{}:
		default:
		}
	}
	for _, source := range sources {
		_, err := source.AddEventHandler(cache.ResourceEventHandlerFuncs{
			AddFunc: signal, DeleteFunc: signal, UpdateFunc: func(_, object any) { signal(object) },
		})
		if err != nil {
			return nil, err
		}
	}
	return changed, nil
}
