// Package balancers is a node's part in LoadBalancer Services. It tells the
// servers which of their ports the host uses, applies their source ranges to
// their NodePorts, and makes them answer on the host's other addresses or on those from pools.
package balancers

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"knarr/internal/base/kubeclient"
	"knarr/internal/base/retry"
	"knarr/internal/base/wakeup"
	"knarr/internal/host"
	"knarr/internal/node/daemonargs"
	"knarr/internal/node/network/firewall"
	"knarr/internal/node/network/floating"
	"knarr/internal/protocol/balanced"
	"knarr/internal/protocol/join"
	"knarr/pkg/daemons/config"
)

// scanInterval applies while a load balancer uses the nodes' addresses. The kernel has no event for a new listener.
const scanInterval = 5 * time.Second

// Follower keeps a node in step with the cluster's load balancers.
type Follower struct {
	log       *slog.Logger
	client    kubernetes.Interface
	nodeName  string
	disabled  bool
	nodePorts *firewall.NodePorts
	addresses *otherAddresses
	pooled    *pooledAddresses
	scanner   *portScanner
	// published is the Node's annotation. After a failed patch, unsure is set and the Node may differ.
	published join.Listeners
	unsure    bool

	// held is the last scan's result for addresses that are not the node's.
	held atomic.Pointer[map[hostSocket]bool]

	services cache.Store
	// Each job has its own signal, so that one that waits for the API does not hold up the others.
	rulesChanged, portsChanged, addressesChanged wakeup.Signal
}

// Config is what a Follower works from.
type Config struct {
	Node   *config.Node
	Filter host.PacketFilter
	// AsNode may change the Node, and AsProxy read EndpointSlices.
	AsNode, AsProxy kubernetes.Interface
	// AsController may read AddressPools, whose addresses Keeper holds.
	AsController *rest.Config
	Keeper       *floating.Keeper
	// DisableServiceLB leaves only the work of putting NodePorts on localhost.
	DisableServiceLB bool
}

// Start returns once the source ranges and the Node are right for the Services that exist.
// With neither servicelb nor kube-proxy there is nothing to follow: it removes old rules and returns nil.
func Start(ctx context.Context, log *slog.Logger, c Config) (*Follower, error) {
	agent := &c.Node.AgentConfig
	f := &Follower{
		log: log, client: c.AsNode, nodeName: agent.NodeName, disabled: c.DisableServiceLB,
		nodePorts:    firewall.NewNodePorts(log, c.Filter, agent.ServiceCIDRs),
		rulesChanged: wakeup.New(), portsChanged: wakeup.New(), addressesChanged: wakeup.New(),
	}
	f.addresses = &otherAddresses{
		log: log, agent: agent, apiPort: c.Node.LBServerPort, disabled: c.DisableServiceLB,
		forwards:  firewall.NewForwards(log, c.Filter),
		endpoints: endpointWatch{client: c.AsProxy, changed: f.addressesChanged},
	}
	f.pooled = &pooledAddresses{
		log: log, api: c.AsController, keeper: c.Keeper, changed: f.addressesChanged,
		rules: firewall.NewPooled(log, c.Filter, agent.ServiceCIDRs),
	}
	// What replaces kube-proxy decides for itself where Services answer.
	if !agent.DisableKubeProxy {
		f.addresses.allowed = daemonargs.ServiceAddresses(agent)
	}
	err := retry.Until(ctx, log, "this host's Node", func() error {
		node, err := f.client.CoreV1().Nodes().Get(ctx, f.nodeName, metav1.GetOptions{})
		if err == nil {
			f.published = balanced.Listeners(node)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	f.scanner = newPortScanner(f.published, slices.Concat(agent.NodeIPs, agent.NodeExternalIPs))
	if c.DisableServiceLB && agent.DisableKubeProxy {
		f.services = cache.NewStore(cache.MetaNamespaceKeyFunc)
		return nil, errors.Join(f.restrict(ctx), f.report(ctx), f.addresses.set(ctx, nil, nil), f.pooled.set(ctx, nil))
	}
	informer := coreinformers.NewFilteredServiceInformer(c.AsNode, "", 0, nil, func(o *metav1.ListOptions) {
		o.FieldSelector = "spec.type!=ClusterIP,spec.type!=ExternalName"
	})
	f.services = informer.GetStore()
	if err := follow(ctx, informer, f.rulesChanged, f.portsChanged, f.addressesChanged); err != nil {
		return nil, err
	}
	return f, errors.Join(f.restrict(ctx), f.report(ctx))
}

// follow runs the informer until ctx ends, and returns once it is filled.
func follow(ctx context.Context, informer cache.SharedInformer, signals ...wakeup.Signal) error {
	err := kubeclient.OnChange(informer, func() {
		for _, signal := range signals {
			signal.Raise()
		}
	})
	if err != nil {
		return err
	}
	go informer.RunWithContext(ctx)
	if !cache.WaitFor(ctx, "", informer.HasSyncedChecker()) {
		return context.Cause(ctx)
	}
	return nil
}

// Run follows changes until ctx ends, and leaves the rules in place.
func (f *Follower) Run(ctx context.Context) error {
	go func() {
		for f.rulesChanged.Await(ctx) {
			// This fails only when ctx ends.
			_ = f.restrict(ctx)
		}
	}()
	go func() {
		for f.addressesChanged.Await(ctx) {
			// This too fails only when ctx ends.
			_ = retry.Until(ctx, f.log, "Services to answer on this host's other addresses", func() error {
				return errors.Join(f.pooled.set(ctx, f.ours()), f.addresses.set(ctx, f.all(), *f.held.Load()))
			})
		}
	}()
	for {
		var due <-chan time.Time
		if len(f.onNodes()) > 0 {
			due = time.After(scanInterval)
		}
		select {
		case <-ctx.Done():
			return nil
		case <-f.portsChanged:
		case <-due:
		}
		if err := f.report(ctx); err != nil {
			return err
		}
	}
}

func (f *Follower) all() []*corev1.Service { return kubeclient.Cached[*corev1.Service](f.services) }

func (f *Follower) ours() []*corev1.Service {
	return slices.DeleteFunc(f.all(), func(service *corev1.Service) bool {
		return f.disabled || !balanced.IsOurs(service)
	})
}

// onNodes are the load balancers that need ports of the host.
func (f *Follower) onNodes() []*corev1.Service { return slices.DeleteFunc(f.ours(), balanced.IsPooled) }

func (f *Follower) restrict(ctx context.Context) error {
	return retry.Until(ctx, f.log, "the source ranges of NodePorts", func() error {
		return f.nodePorts.Set(ctx, restrictedPorts(f.ours()))
	})
}

func (f *Follower) report(ctx context.Context) error {
	return retry.Until(ctx, f.log, "the list of this host's ports", func() error {
		var wanted []join.Port
		for _, service := range f.onNodes() {
			for _, port := range service.Spec.Ports {
				wanted = append(wanted, join.PortOf(int(port.Port), string(port.Protocol)))
			}
		}
		found, err := f.scanner.Scan(time.Now(), wanted)
		held := f.scanner.OnOtherAddresses()
		if previous := f.held.Swap(&held); previous == nil || !maps.Equal(*previous, held) {
			f.addressesChanged.Raise()
		}
		if err != nil || maps.Equal(found, f.published) && !f.unsure {
			return err
		}
		return f.publish(ctx, found)
	})
}

func (f *Follower) publish(ctx context.Context, found join.Listeners) error {
	text, err := json.Marshal(found)
	if err != nil {
		return err
	}
	err = kubeclient.AnnotateNode(ctx, f.client, f.nodeName,
		kubeclient.Annotations{join.ListenersAnnotation: new(string(text))})
	f.published, f.unsure = found, err != nil
	return err
}

func restrictedPorts(services []*corev1.Service) []firewall.RestrictedPort {
	var ports []firewall.RestrictedPort
	for _, service := range services {
		ranges, restricted := balanced.SourceRanges(service)
		for _, port := range service.Spec.Ports {
			if restricted && port.NodePort != 0 {
				ports = append(ports, firewall.RestrictedPort{
					Protocol: strings.ToLower(string(port.Protocol)), Number: int(port.NodePort), From: ranges,
				})
			}
		}
	}
	slices.SortFunc(ports, func(a, b firewall.RestrictedPort) int {
		return cmp.Or(cmp.Compare(a.Number, b.Number), cmp.Compare(a.Protocol, b.Protocol))
	})
	return ports
}
