// Package balancers is a node's part in LoadBalancer Services. It tells the
// servers which of their ports the host uses, and applies their source ranges to
// their NodePorts.
package balancers

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	typed "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/cache"

	"knarr/internal/balanced"
	"knarr/internal/host"
	"knarr/internal/join"
	"knarr/internal/node/firewall"
	"knarr/internal/node/ownports"
	"knarr/internal/retry"
	"knarr/internal/wakeup"
	"knarr/pkg/daemons/config"
)

// surveyInterval applies while a load balancer exists. The kernel has no event for a new listener.
const surveyInterval = 5 * time.Second

// Follower keeps a node in step with the cluster's load balancers.
type Follower struct {
	log       *slog.Logger
	nodes     typed.NodeInterface
	nodeName  string
	nodePorts *firewall.NodePorts
	survey    *ownports.Survey
	// published is what the Node says, unless a failed request has left that unsure.
	published join.Listeners
	unsure    bool

	services cache.Store
	// Each job has its own signal, so that a report that waits does not hold up the rules.
	rulesChanged, portsChanged wakeup.Signal
}

// Start returns once the rules and the Node are right for the Services that exist.
func Start(ctx context.Context, log *slog.Logger, client kubernetes.Interface, agent *config.Agent, filter host.PacketFilter) (*Follower, error) {
	f := &Follower{log: log, nodes: client.CoreV1().Nodes(), nodeName: agent.NodeName, nodePorts: firewall.NewNodePorts(log, filter, agent.ServiceCIDRs)}
	err := retry.Until(ctx, log, "this host's Node", func() error {
		node, err := f.nodes.Get(ctx, f.nodeName, metav1.GetOptions{})
		if err == nil {
			f.published = balanced.Listeners(node)
		}
		return err
	})
	if err == nil {
		err = f.watchServices(ctx, client)
	}
	if err != nil {
		return nil, err
	}
	f.survey = ownports.NewSurvey(f.published, slices.Concat(agent.NodeIPs, agent.NodeExternalIPs))
	return f, errors.Join(f.restrict(ctx), f.report(ctx))
}

func (f *Follower) watchServices(ctx context.Context, client kubernetes.Interface) error {
	informer := coreinformers.NewFilteredServiceInformer(client, "", 0, nil, func(o *metav1.ListOptions) { o.FieldSelector = "spec.type=LoadBalancer" })
	f.services, f.rulesChanged, f.portsChanged = informer.GetStore(), wakeup.New(), wakeup.New()
	changed := func(any) {
		f.rulesChanged.Raise()
		f.portsChanged.Raise()
	}
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: changed, DeleteFunc: changed, UpdateFunc: func(_, after any) { changed(after) }})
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
	for {
		var due <-chan time.Time
		if len(f.ours()) > 0 {
			due = time.After(surveyInterval)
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

func (f *Follower) ours() []*corev1.Service {
	var services []*corev1.Service
	for _, object := range f.services.List() {
		if service := object.(*corev1.Service); balanced.IsOurs(service) {
			services = append(services, service)
		}
	}
	return services
}

func (f *Follower) restrict(ctx context.Context) error {
	return retry.Until(ctx, f.log, "the source ranges of NodePorts", func() error { return f.nodePorts.Set(ctx, restrictedPorts(f.ours())) })
}

func (f *Follower) report(ctx context.Context) error {
	return retry.Until(ctx, f.log, "the list of this host's ports", func() error {
		var wanted []join.Port
		for _, service := range f.ours() {
			for _, port := range service.Spec.Ports {
				wanted = append(wanted, join.PortOf(int(port.Port), string(port.Protocol)))
			}
		}
		found, err := f.survey.Take(time.Now(), wanted)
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
	annotations, err := json.Marshal(map[string]string{join.ListenersAnnotation: string(text)})
	if err != nil {
		return err
	}
	_, err = f.nodes.Patch(ctx, f.nodeName, types.MergePatchType, fmt.Appendf(nil, `{"metadata":{"annotations":%s}}`, annotations), metav1.PatchOptions{})
	f.published, f.unsure = found, err != nil
	return err
}

func restrictedPorts(services []*corev1.Service) []firewall.RestrictedPort {
	var ports []firewall.RestrictedPort
	for _, service := range services {
		ranges, restricted := balanced.SourceRanges(service)
		for _, port := range service.Spec.Ports {
			if restricted && port.NodePort != 0 {
				ports = append(ports, firewall.RestrictedPort{Protocol: strings.ToLower(string(port.Protocol)), Number: int(port.NodePort), From: ranges})
			}
		}
	}
	slices.SortFunc(ports, func(a, b firewall.RestrictedPort) int {
		return cmp.Or(cmp.Compare(a.Number, b.Number), cmp.Compare(a.Protocol, b.Protocol))
	})
	return ports
}
