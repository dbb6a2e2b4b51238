package flannel

import (
	"bytes"
	"context"
	"encoding/json"
	"net"
	"net/netip"
	"reflect"
	"slices"
	"strings"

	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"knarr/internal/base/kubeclient"
)

// Nodes announce their end of the pod network in flannel's own annotations.
const (
	annotationPrefix  = "flannel.alpha.coreos.com/"
	backendAnnotation = annotationPrefix + "backend-type"
	managedAnnotation = annotationPrefix + "kube-subnet-manager"
	portsAnnotation   = "knarr.io/tunnel-ports"
	// sourcesAnnotation lists the addresses that a node's vxlan sends from, where they are not its public ones.
	sourcesAnnotation = "knarr.io/tunnel-sources"
	// overwriteSuffix marks a public address that the user gave.
	overwriteSuffix = "-overwrite"
)

func familyAnnotations(pods netip.Prefix) (public, data string) {
	if pods.Addr().Is4() {
		return annotationPrefix + "public-ip", annotationPrefix + "backend-data"
	}
	return annotationPrefix + "public-ipv6", annotationPrefix + "backend-v6-data"
}

// peer is another node on this node's backend. It has an end for each pod range.
type peer struct {
	name string
	ends []end
}

// end is a peer's end of the pod network in one IP family.
type end struct {
	subnet netip.Prefix
	public netip.Addr
	// data is the backend's own: a MAC address, a public key and a port, or a certificate's subject.
	data string
	// identity is that MAC address or key, or with certificates the public address. Two peers cannot share one.
	identity string
}

// watchNodes keeps of each Node only what the pod network needs.
func watchNodes(ctx context.Context, client kubernetes.Interface, changed func()) (cache.SharedInformer, error) {
	nodes := coreinformers.NewNodeInformer(client, 0, nil)
	if err := nodes.SetTransform(trimNode); err != nil {
		return nil, err
	}
	_, err := nodes.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(any) { changed() },
		DeleteFunc: func(any) { changed() },
		UpdateFunc: func(before, after any) {
			was, is := *before.(*corev1.Node), *after.(*corev1.Node)
			was.ResourceVersion = is.ResourceVersion
			if !reflect.DeepEqual(was, is) {
				changed()
			}
		},
	})
	if err == nil {
		go nodes.RunWithContext(ctx)
	}
	return nodes, err
}

func trimNode(object any) (any, error) {
	node, ok := object.(*corev1.Node)
	if !ok {
		return object, nil
	}
	kept := &corev1.Node{ObjectMeta: metav1.ObjectMeta{
		Name: node.Name, ResourceVersion: node.ResourceVersion, CreationTimestamp: node.CreationTimestamp,
		Annotations: map[string]string{},
	}}
	kept.Spec.PodCIDRs, kept.Status.Addresses = node.Spec.PodCIDRs, node.Status.Addresses
	for key, value := range node.Annotations {
		if strings.HasPrefix(key, annotationPrefix) || key == portsAnnotation || key == sourcesAnnotation {
			kept.Annotations[key] = value
		}
	}
	if condition, found := kubeclient.NodeCondition(node, corev1.NodeNetworkUnavailable); found {
		kept.Status.Conditions = []corev1.NodeCondition{{Type: condition.Type, Status: condition.Status}}
	}
	return kept, nil
}

// subnetsOf is nil unless the node has a subnet inside each range.
func (p *plan) subnetsOf(node *corev1.Node) []netip.Prefix {
	var subnets []netip.Prefix
	for _, pods := range p.ranges {
		for _, text := range node.Spec.PodCIDRs {
			if subnet, err := parseRange(text); err == nil && isInside(subnet, pods) {
				subnets = append(subnets, subnet)
			}
		}
	}
	if len(subnets) != len(p.ranges) {
		return nil
	}
	return subnets
}

// peerOf reports false for a node that has not announced a usable end.
func (p *plan) peerOf(node *corev1.Node) (peer, bool) {
	found := peer{name: node.Name}
	for _, subnet := range p.subnetsOf(node) {
		publicKey, dataKey := familyAnnotations(subnet)
		public, err := netip.ParseAddr(node.Annotations[publicKey])
		data := node.Annotations[dataKey]
		identity, usable := p.identityIn(data)
		if p.usesCertificates() {
			// The kernel picks a tunnel by its address, so a node with another's would get that one's packets.
			_, owner, certified := parseCertifiedEnd([]byte(data))
			identity, usable = public.String(), certified && owner == node.Name
		}
		if err != nil || !isEndpoint(public, subnet) || !usable {
			return found, false
		}
		found.ends = append(found.ends, end{subnet, public, data, identity})
	}
	return found, len(found.ends) > 0 && node.Annotations[backendAnnotation] == p.conf.Backend.Type
}

// identityIn passes only data that the kernel will take, since a backend stalls
// on the rest.
func (p *plan) identityIn(data string) (identity string, usable bool) {
	var announced struct {
		VNI                uint32
		Port               uint16
		VtepMAC, PublicKey string
	}
	readable := json.Unmarshal([]byte(data), &announced) == nil
	switch p.conf.Backend.Type {
	case vxlan:
		mac, err := net.ParseMAC(announced.VtepMAC)
		unicast := err == nil && len(mac) == 6 && mac[0]&1 == 0 && !bytes.Equal(mac, make([]byte, 6))
		return mac.String(), readable && unicast
	case wireguard:
		key, err := wgtypes.ParseKey(announced.PublicKey)
		return key.String(), readable && err == nil
	}
	return "", true
}

func isEndpoint(addr netip.Addr, subnet netip.Prefix) bool {
	return addr.IsGlobalUnicast() && addr.Is4() == subnet.Addr().Is4() && !addr.Is4In6() && addr.Zone() == ""
}

// hostAddresses lists the nodes' own addresses in the family of pods.
func hostAddresses(nodes []*corev1.Node, pods netip.Prefix) []netip.Addr {
	var all []netip.Addr
	publicKey, _ := familyAnnotations(pods)
	for _, node := range nodes {
		texts := append(strings.Split(node.Annotations[sourcesAnnotation], ","), node.Annotations[publicKey])
		for _, address := range node.Status.Addresses {
			texts = append(texts, address.Address)
		}
		for _, text := range texts {
			if addr, err := netip.ParseAddr(text); err == nil && isEndpoint(addr, pods) {
				all = append(all, addr)
			}
		}
	}
	slices.SortFunc(all, netip.Addr.Compare)
	return slices.Compact(all)
}
