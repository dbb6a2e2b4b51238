package routes

import (
	"net/http"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	listers "k8s.io/client-go/listers/core/v1"

	"knarr/pkg/daemons/config"
)

// forTheCluster admits nodes and pods by their address, since other Helm job images
// send no credentials, and anyone else who has some for the API or a join token.
func (r *Routes) forTheCluster(isUser func(*http.Request) bool, next http.HandlerFunc) http.HandlerFunc {
	byToken := withWholeToken(r.authenticated(func(w http.ResponseWriter, request *http.Request, _ role) {
		next(w, request)
	}))
	return func(w http.ResponseWriter, request *http.Request) {
		remote, _ := netip.ParseAddrPort(request.RemoteAddr)
		_, _, hasToken := request.BasicAuth()
		switch {
		case r.insiders.contains(remote.Addr().Unmap().WithZone("")) || isUser(request):
			next(w, request)
		case hasToken:
			byToken(w, request)
		default:
			w.Header().Set("WWW-Authenticate", `Basic realm="knarr"`)
			http.Error(w, "these files are for the cluster's nodes and pods: "+
				"from elsewhere, give credentials for the API, or a join token as the password",
				http.StatusUnauthorized)
		}
	}
}

// insiders knows the addresses of the cluster's nodes and pods.
type insiders struct {
	nodes listers.NodeLister
	// podRanges is set where a CNI of the user's may ignore the Nodes' pod subnets.
	podRanges []netip.Prefix
	// relayed says that callers from anywhere appear to be on this host, as rootlesskit makes them.
	relayed bool
}

func newInsiders(control *config.Control, own *config.Agent, nodes listers.NodeLister) insiders {
	known := insiders{nodes: nodes, relayed: own.Rootless}
	if control.FlannelBackend == config.FlannelBackendNone {
		known.podRanges = control.ClusterIPRanges
	}
	return known
}

func (i insiders) contains(addr netip.Addr) bool {
	if addr.IsLoopback() {
		return !i.relayed
	}
	// Listing a cache cannot fail.
	all, _ := i.nodes.List(labels.Everything())
	return slices.ContainsFunc(i.podRanges, func(pods netip.Prefix) bool { return pods.Contains(addr) }) ||
		slices.ContainsFunc(all, func(node *corev1.Node) bool {
			return hasPod(node, addr) || !i.relayed && hasAddress(node, addr)
		})
}

func hasPod(node *corev1.Node, addr netip.Addr) bool {
	return slices.ContainsFunc(node.Spec.PodCIDRs, func(cidr string) bool {
		pods, err := netip.ParsePrefix(cidr)
		return err == nil && pods.Contains(addr)
	})
}

// hasAddress leaves out external addresses, which a node behind NAT shares with strangers.
func hasAddress(node *corev1.Node, addr netip.Addr) bool {
	return slices.ContainsFunc(node.Status.Addresses, func(address corev1.NodeAddress) bool {
		own, err := netip.ParseAddr(address.Address)
		return err == nil && own == addr && address.Type == corev1.NodeInternalIP
	})
}
