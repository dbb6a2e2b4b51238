package child

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	listers "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"

	"knarr/internal/base/args"
	"knarr/internal/base/kubeclient"
	"knarr/internal/base/retry"
	"knarr/internal/protocol/join"
	"knarr/pkg/daemons/config"
)

// ownNode is a live view of the Node.
type ownNode struct {
	log    *slog.Logger
	client kubernetes.Interface
	name   string
	lister listers.NodeLister
	source cache.SharedInformer
	since  time.Time
}

// nodeObserver hears of the Node's beginning and end.
type nodeObserver interface {
	// Registered is called when the Node is there.
	Registered(uid string)
	// Doubt is called when the Node may have been deleted.
	Doubt()
}

// newOwnNode follows the named Node once its source is run. Call it before the kubelet
// starts, so that a status left by the last run is not mistaken for news.
func newOwnNode(log *slog.Logger, client kubernetes.Interface, name string, observer nodeObserver) (*ownNode, error) {
	nodes := informers.NewSharedInformerFactoryWithOptions(client, 0, kubeclient.OnlyNamed(name)).Core().V1().Nodes()
	lister, source := nodes.Lister(), nodes.Informer()
	_, handlerErr := source.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(node any) { observer.Registered(string(node.(*corev1.Node).UID)) },
		DeleteFunc: func(any) { observer.Doubt() },
	})
	// The server may end the watch of a deleted node before it has told of the deletion.
	err := source.SetWatchErrorHandler(func(_ *cache.Reflector, err error) {
		if apierrors.IsUnauthorized(err) || apierrors.IsForbidden(err) {
			observer.Doubt()
		}
	})
	return &ownNode{
		log: log, client: client, name: name, lister: lister, source: source, since: time.Now().Truncate(time.Second),
	}, errors.Join(handlerErr, err)
}

// AwaitRegistered waits until this run's kubelet has reported.
func (n *ownNode) AwaitRegistered(ctx context.Context) error {
	return n.await(ctx, "the kubelet to register", func(node *corev1.Node) error {
		if ready, _ := kubeclient.NodeCondition(node, corev1.NodeReady); ready.LastHeartbeatTime.Time.Before(n.since) {
			return errors.New("it has not reported yet")
		}
		return nil
	})
}

// Publish tells the servers' controllers what the kubelet does not report.
func (n *ownNode) Publish(ctx context.Context, agent *config.Agent, ports join.OwnPorts) error {
	encoded, err := json.Marshal(ports)
	if err != nil {
		return err
	}
	wanted := map[string]string{
		join.ExternalIPAnnotation:  args.List(agent.NodeExternalIPs),
		join.InternalDNSAnnotation: strings.Join(agent.NodeInternalDNSs, ","),
		join.ExternalDNSAnnotation: strings.Join(agent.NodeExternalDNSs, ","),
		join.OwnPortsAnnotation:    string(encoded),
	}
	changes := kubeclient.Annotations{}
	for key, value := range wanted {
		changes[key] = &value
	}
	return n.await(ctx, "the node's addresses and ports to be saved", func(node *corev1.Node) error {
		if labels.SelectorFromValidatedSet(wanted).Matches(labels.Set(node.Annotations)) {
			return nil
		}
		return kubeclient.AnnotateNode(ctx, n.client, n.name, changes)
	})
}

// AwaitReady waits until the Node is Ready.
func (n *ownNode) AwaitReady(ctx context.Context) error {
	return n.await(ctx, "the node to be Ready", func(node *corev1.Node) error {
		switch ready, found := kubeclient.NodeCondition(node, corev1.NodeReady); {
		case !found:
			return errors.New("the kubelet has not reported yet")
		case ready.Status != corev1.ConditionTrue:
			return errors.New(ready.Message)
		}
		return nil
	})
}

func (n *ownNode) await(ctx context.Context, what string, check func(*corev1.Node) error) error {
	return retry.Until(ctx, n.log, what, func() error {
		node, err := n.lister.Get(n.name)
		if err != nil {
			return fmt.Errorf("the Node %s has not been seen yet", n.name)
		}
		return check(node)
	})
}
