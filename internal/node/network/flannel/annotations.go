package flannel

import (
	"context"
	"fmt"
	"net/netip"
	"time"

	"github.com/flannel-io/flannel/pkg/lease"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"

	"knarr/internal/base/args"
	"knarr/internal/base/kubeclient"
)

// annotations tell other nodes how to reach this one's pods.
func (p *plan) annotations(own *corev1.Node, up uplink, attrs lease.LeaseAttrs) map[string]string {
	wanted := map[string]string{
		backendAnnotation: attrs.BackendType, managedAnnotation: "true", portsAnnotation: p.conf.ports(),
	}
	var sources []netip.Addr
	for i, pods := range p.ranges {
		publicKey, dataKey := familyAnnotations(pods)
		wanted[publicKey], wanted[dataKey] = up.public[i].String(), string(attrs.BackendData)
		if pods.Addr().Is6() {
			wanted[dataKey] = string(attrs.BackendV6Data)
		}
		given, err := netip.ParseAddr(own.Annotations[publicKey+overwriteSuffix])
		if err == nil && isEndpoint(given, pods) && p.crossesNAT() {
			wanted[publicKey] = given.String()
		}
		if p.is(vxlan) && wanted[publicKey] != up.local[i].String() {
			sources = append(sources, up.local[i])
		}
	}
	wanted[sourcesAnnotation] = args.List(sources)
	return wanted
}

// annotate makes these the Node's annotations of the pod network. Those that are
// empty or not among them are removed.
func annotate(ctx context.Context, client kubernetes.Interface, own *corev1.Node, wanted map[string]string) error {
	keys := []string{backendAnnotation, managedAnnotation, portsAnnotation, sourcesAnnotation}
	for _, family := range []netip.Addr{netip.IPv4Unspecified(), netip.IPv6Unspecified()} {
		public, data := familyAnnotations(netip.PrefixFrom(family, 0))
		keys = append(keys, public, data)
	}
	changes := kubeclient.Annotations{}
	for _, key := range keys {
		if wanted[key] != own.Annotations[key] {
			changes[key] = kubeclient.UnlessEmpty(wanted[key])
		}
	}
	if len(changes) == 0 {
		return nil
	}
	return kubeclient.AnnotateNode(ctx, client, own.Name, changes)
}

// setNetworkAvailable clears NetworkUnavailable, with which some clouds keep pods off a new node.
func setNetworkAvailable(ctx context.Context, client kubernetes.Interface, own *corev1.Node) error {
	unavailable, _ := kubeclient.NodeCondition(own, corev1.NodeNetworkUnavailable)
	if unavailable.Status == corev1.ConditionFalse {
		return nil
	}
	patch := fmt.Appendf(nil, `{"status":{"conditions":[{"type":%q,"status":"False","reason":"FlannelIsUp",`+
		`"message":"The pod network is up","lastHeartbeatTime":%[2]q,"lastTransitionTime":%[2]q}]}}`,
		corev1.NodeNetworkUnavailable, time.Now().UTC().Format(time.RFC3339))
	_, err := client.CoreV1().Nodes().PatchStatus(ctx, own.Name, patch)
	return err
}
