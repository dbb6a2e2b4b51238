package egress

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"testing"

	"github.com/hashicorp/yamux"
	corev1 "k8s.io/api/core/v1"
	listers "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"

	"knarr/internal/protocol/tunnel"
	"knarr/pkg/daemons/config"
)

func newRouter(t *testing.T, nodes ...*corev1.Node) *Router {
	t.Helper()
	index := cache.NewIndexer(cache.MetaNamespaceKeyFunc, nil)
	for _, node := range nodes {
		if err := index.Add(node); err != nil {
			t.Fatal(err)
		}
	}
	own := &config.Agent{NodeName: "server", NodeIPs: []netip.Addr{netip.MustParseAddr("192.0.2.1")}}
	return &Router{nodes: listers.NewNodeLister(index), own: own, sessions: map[string][]tunnel.Session{}}
}

func nodeWith(name, pods string, addresses ...string) *corev1.Node {
	node := &corev1.Node{Spec: corev1.NodeSpec{PodCIDRs: strings.Fields(pods)}}
	node.Name, node.Status.DaemonEndpoints.KubeletEndpoint.Port = name, 10250
	for _, address := range addresses {
		node.Status.Addresses = append(node.Status.Addresses,
			corev1.NodeAddress{Type: corev1.NodeInternalIP, Address: address})
	}
	return node
}

// namedTunnel connects to nothing: it refuses each target, with its own name and that target.
func namedTunnel(t *testing.T, name string) tunnel.Session {
	t.Helper()
	near, far := net.Pipe()
	session, err := tunnel.NewSession(near)
	mux, muxErr := yamux.Server(far, nil)
	if err != nil || muxErr != nil {
		t.Fatal(err, muxErr)
	}
	t.Cleanup(session.Close)
	go func() {
		for stream, err := mux.Accept(); err == nil; stream, err = mux.Accept() {
			target, _ := bufio.NewReader(stream).ReadString('\n')
			fmt.Fprint(stream, name, " to ", target)
		}
	}()
	return session
}

func TestWhichWayATargetIsDialled(t *testing.T) {
	r := newRouter(t,
		nodeWith("server", "198.51.100.0/26", "192.0.2.1"),
		nodeWith("agent", "198.51.100.64/26", "192.0.2.2", "192.0.2.9"),
		nodeWith("away", "", "192.0.2.3"),
		// This one has the addresses of others, and is named like one.
		nodeWith("192.0.2.2", "", "192.0.2.1", "192.0.2.9", "198.51.100.65", "127.0.0.1"),
	)
	r.Attach("agent", namedTunnel(t, "an older tunnel"))
	r.Attach("agent", namedTunnel(t, "the tunnel"))
	r.Attach("192.0.2.2", namedTunnel(t, "the wrong tunnel"))
	// With this, a direct dial names its target and opens no socket.
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	for target, want := range map[string]string{
		"agent:10250":       "the tunnel to :10250",
		"192.0.2.2:10250":   "the tunnel to :10250",
		"192.0.2.2:443":     "the tunnel to 192.0.2.2:443",
		"198.51.100.65:443": "the tunnel to 198.51.100.65:443",
		"server:10250":      "dial tcp 127.0.0.1:10250:",
		"192.0.2.1:10250":   "dial tcp 127.0.0.1:10250:",
		"198.51.100.1:443":  "dial tcp 198.51.100.1:443:",
		"192.0.2.9:443":     "dial tcp 192.0.2.9:443:",
		"127.0.0.1:443":     "dial tcp 127.0.0.1:443:",
		"203.0.113.1:443":   "dial tcp 203.0.113.1:443:",
		"away:10250": "the node away has no tunnel to this server (is its agent running?) " +
			"and cannot be reached directly: dial tcp 192.0.2.3:10250:",
	} {
		if _, err := r.Dial(ended, target); !strings.HasPrefix(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %s", target, err, want)
		}
	}
	for node, want := range map[string]string{"agent": "the tunnel to volumes", "away": "the node away has no tunnel"} {
		if _, err := r.DialService(node, "volumes"); !strings.HasPrefix(fmt.Sprint(err), want) {
			t.Errorf("a service of %s: got %v, want %s", node, err, want)
		}
	}
}
