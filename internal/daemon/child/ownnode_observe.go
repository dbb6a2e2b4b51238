package child

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"knarr/internal/base/kubeclient"
)

// nodeObserver hears of the Node's beginning and end.
type nodeObserver interface {
	// Registered is called when the Node is there.
	Registered(uid string)
	// Doubt is called when the Node may have been deleted.
	Doubt()
}

// observeNode tells the observer of the named Node until ctx ends.
func observeNode(ctx context.Context, client kubernetes.Interface, name string, observer nodeObserver) error {
	nodes := informers.NewSharedInformerFactoryWithOptions(client, 0, kubeclient.OnlyNamed(name)).Core().V1().Nodes().Informer()
	_, handlerErr := nodes.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(node any) { observer.Registered(string(node.(*corev1.Node).UID)) },
		DeleteFunc: func(any) { observer.Doubt() },
	})
	// The server may end the watch of a deleted node before it has told of the deletion.
	err := nodes.SetWatchErrorHandler(func(_ *cache.Reflector, err error) {
		if apierrors.IsUnauthorized(err) || apierrors.IsForbidden(err) {
			observer.Doubt()
		}
	})
	if err := errors.Join(handlerErr, err); err != nil {
		return err
	}
	nodes.RunWithContext(ctx)
	return nil
}
