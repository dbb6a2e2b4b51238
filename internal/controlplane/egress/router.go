// Package egress carries the apiserver's own connections: to kubelets, to
// webhooks and to aggregated APIs. Those to another node go through its tunnel.
package egress

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	coreinformers "k8s.io/client-go/informers/core/v1"
	listers "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"

	"knarr/internal/protocol/tunnel"
	"knarr/pkg/daemons/config"
)

// maxSessions allows a node one tunnel for each address that it knows this
// server by, and some that have died unnoticed.
const maxSessions = 8

// Router dials nodes and pods, through a node's tunnel where it has one.
type Router struct {
	nodes listers.NodeLister
	own   *config.Agent

	mu       sync.Mutex
	sessions map[string][]tunnel.Session
}

// NewRouter returns a router on the server whose node is own.
func NewRouter(nodes coreinformers.NodeInformer, own *config.Agent) (*Router, error) {
	r := &Router{nodes: nodes.Lister(), own: own, sessions: map[string][]tunnel.Session{}}
	// A deleted Node's name may go to another host.
	_, err := nodes.Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{DeleteFunc: func(node any) {
		name, _ := cache.DeletionHandlingMetaNamespaceKeyFunc(node)
		for _, session := range r.sessionsOf(name) {
			session.Close()
		}
	}})
	return r, err
}

// Attach uses a node's tunnel for as long as it lasts.
func (r *Router) Attach(node string, session tunnel.Session) {
	r.mu.Lock()
	r.sessions[node] = append(r.sessions[node], session)
	if len(r.sessions[node]) > maxSessions {
		go r.sessions[node][0].Close()
	}
	r.mu.Unlock()
	go func() {
		<-session.Done()
		r.mu.Lock()
		defer r.mu.Unlock()
		r.sessions[node] = slices.DeleteFunc(r.sessions[node], func(s tunnel.Session) bool { return s == session })
		if len(r.sessions[node]) == 0 {
			delete(r.sessions, node)
		}
	}()
}

// DropTunnels closes them all.
func (r *Router) DropTunnels() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, sessions := range r.sessions {
		for _, session := range sessions {
			go session.Close()
		}
	}
}

// Tunnels counts the open ones of each node.
func (r *Router) Tunnels() map[string]int {
	r.mu.Lock()
	defer r.mu.Unlock()
	counts := map[string]int{}
	for node, sessions := range r.sessions {
		counts[node] = len(sessions)
	}
	return counts
}

func (r *Router) sessionsOf(node string) []tunnel.Session {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.sessions[node])
}

// Dial connects to a node's kubelet by the node's name, or to any address.
func (r *Router) Dial(ctx context.Context, target string) (net.Conn, error) {
	host, port, err := net.SplitHostPort(target)
	if err != nil {
		return nil, err
	}
	node, err := r.nodes.Get(host)
	// A Node may be named like another's address.
	byName := err == nil && net.ParseIP(host) == nil
	if !byName {
		node = r.nodeAt(host)
	}
	remote := target
	if byName || isKubelet(node, host, port) {
		// The node knows best where its kubelet listens.
		remote, target = ":"+port, net.JoinHostPort(r.kubeletAddress(node), port)
	}
	if node == nil || node.Name == r.own.NodeName {
		return dialDirectly(ctx, target)
	}
	if sessions := r.sessionsOf(node.Name); len(sessions) > 0 {
		return sessions[len(sessions)-1].Dial(remote)
	}
	conn, err := dialDirectly(ctx, target)
	if err != nil {
		return nil, fmt.Errorf("the node %s has no tunnel to this server (is its agent running?) "+
			"and cannot be reached directly: %w", node.Name, err)
	}
	return conn, nil
}

// DialService connects to a service that a node offers to servers. The apiserver
// has no way to these: each target of Dial has a port.
func (r *Router) DialService(node, service string) (net.Conn, error) {
	if node == r.own.NodeName {
		return tunnel.DialService(service)
	}
	sessions := r.sessionsOf(node)
	if len(sessions) == 0 {
		return nil, fmt.Errorf("the node %s has no tunnel to this server: is its agent running?", node)
	}
	return sessions[len(sessions)-1].Dial(service)
}

func isKubelet(node *corev1.Node, host, port string) bool {
	return node != nil && hasAddress(node, host) &&
		port == strconv.Itoa(int(node.Status.DaemonEndpoints.KubeletEndpoint.Port))
}

func hasAddress(node *corev1.Node, host string) bool {
	return slices.ContainsFunc(node.Status.Addresses, func(a corev1.NodeAddress) bool { return a.Address == host })
}

func (r *Router) kubeletAddress(node *corev1.Node) string {
	if node.Name == r.own.NodeName {
		return r.own.KubeletAddress().String()
	}
	for _, address := range node.Status.Addresses {
		if address.Type == corev1.NodeInternalIP {
			return address.Address
		}
	}
	return node.Name
}

// nodeAt finds the node that holds a pod's or a host's address. Nodes report
// their own addresses, so those count for least, and never for this host's.
func (r *Router) nodeAt(host string) *corev1.Node {
	addr, err := netip.ParseAddr(host)
	if err != nil || addr.IsLoopback() {
		return nil
	}
	if slices.Contains(r.own.NodeIPs, addr) {
		// This is nil until the node has registered.
		own, _ := r.nodes.Get(r.own.NodeName)
		return own
	}
	// Listing a cache cannot fail.
	all, _ := r.nodes.List(labels.Everything())
	var claimants []*corev1.Node
	for _, node := range all {
		for _, cidr := range node.Spec.PodCIDRs {
			if pods, err := netip.ParsePrefix(cidr); err == nil && pods.Contains(addr) {
				return node
			}
		}
		if hasAddress(node, host) {
			claimants = append(claimants, node)
		}
	}
	// Choosing one of several would let a node draw another's traffic into its tunnel.
	if len(claimants) != 1 {
		return nil
	}
	return claimants[0]
}

func dialDirectly(ctx context.Context, target string) (net.Conn, error) {
	return (&net.Dialer{Timeout: tunnel.DialTimeout}).DialContext(ctx, "tcp", target)
}
