package balancers

import (
	"context"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	discoveryinformers "k8s.io/client-go/informers/discovery/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"

	"knarr/internal/base/kubeclient"
	"knarr/internal/base/wakeup"
	"knarr/internal/protocol/balanced"
)

// endpointWatch follows the EndpointSlices of a few Services. With no Service it watches nothing.
type endpointWatch struct {
	client  kubernetes.Interface
	changed wakeup.Signal
	names   []string
	store   cache.Store
	stop    context.CancelFunc
}

// slicesOf returns at least the slices of these Services, and watches them from now on.
func (w *endpointWatch) slicesOf(ctx context.Context, services []*corev1.Service) ([]*discoveryv1.EndpointSlice, error) {
	var names []string
	for _, service := range services {
		names = append(names, service.Name)
	}
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	if w.stop != nil && !slices.Equal(names, w.names) {
		w.stop()
		w.store, w.stop = nil, nil
	}
	if len(names) == 0 {
		return nil, nil
	}
	if w.stop == nil {
		onlyOurs := func(o *metav1.ListOptions) {
			o.LabelSelector = discoveryv1.LabelServiceName + " in (" + strings.Join(names, ",") + ")"
		}
		informer := discoveryinformers.NewFilteredEndpointSliceInformer(w.client, "", 0, nil, onlyOurs)
		watching, stop := context.WithCancel(ctx)
		if err := follow(watching, informer, w.changed); err != nil {
			stop()
			return nil, err
		}
		w.names, w.store, w.stop = names, informer.GetStore(), stop
	}
	return kubeclient.Cached[*discoveryv1.EndpointSlice](w.store), nil
}

// targetsOf chooses as kube-proxy does for clients outside the cluster, apart from preferences of topology.
func targetsOf(p servedPort, all []*discoveryv1.EndpointSlice, nodeName string) []netip.AddrPort {
	var ready, draining []netip.AddrPort
	for _, slice := range all {
		i := slices.IndexFunc(slice.Ports, func(port discoveryv1.EndpointPort) bool {
			return port.Port != nil && ptr.Deref(port.Name, "") == p.Name &&
				ptr.Deref(port.Protocol, corev1.ProtocolTCP) == p.Protocol
		})
		ofService := slice.Namespace == p.service.Namespace &&
			slice.Labels[discoveryv1.LabelServiceName] == p.service.Name
		if i < 0 || !ofService {
			continue
		}
		for _, e := range slice.Endpoints {
			if len(e.Addresses) == 0 || p.isLocal() && ptr.Deref(e.NodeName, "") != nodeName {
				continue
			}
			address, err := netip.ParseAddr(e.Addresses[0])
			switch target := netip.AddrPortFrom(address, uint16(*slice.Ports[i].Port)); {
			case err != nil || address.Is4() != p.clusterIP.Is4() || slice.AddressType == discoveryv1.AddressTypeFQDN:
			case balanced.IsReady(e):
				ready = append(ready, target)
			case balanced.IsDraining(e):
				draining = append(draining, target)
			}
		}
	}
	if len(ready) == 0 {
		ready = draining
	}
	slices.SortFunc(ready, netip.AddrPort.Compare)
	return slices.Compact(ready)
}
