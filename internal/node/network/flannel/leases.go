package flannel

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"net"
	"net/netip"
	"reflect"
	"slices"
	"sync"

	"github.com/flannel-io/flannel/pkg/ip"
	"github.com/flannel-io/flannel/pkg/lease"
	"github.com/flannel-io/flannel/pkg/subnet"

	"knarr/internal/base/wakeup"
	"knarr/internal/host"
)

// leases is the subnet manager through which one run of a backend learns of
// nodes. Unlike flannel's own, it can tell of a node again.
type leases struct {
	config   *subnet.Config
	nodeName string
	subnets  []netip.Prefix
	// attrs is what the backend wants other nodes to know.
	attrs lease.LeaseAttrs

	mu      sync.Mutex
	pending []lease.Event
	more    wakeup.Signal
}

// notify queues an event for the backend. It never blocks, although a backend may take a minute over one event.
func (l *leases) notify(what lease.EventType, about peer) {
	theirs := lease.Lease{Attrs: lease.LeaseAttrs{BackendType: l.config.BackendType}}
	for _, e := range about.ends {
		setSubnet(&theirs, e.subnet)
		if e.public.Is4() {
			theirs.Attrs.PublicIP, theirs.Attrs.BackendData = ip.FromIP(e.public.AsSlice()), json.RawMessage(e.data)
		} else {
			theirs.Attrs.PublicIPv6, theirs.Attrs.BackendV6Data = ip.FromIP6(e.public.AsSlice()), json.RawMessage(e.data)
		}
	}
	event := lease.Event{Type: what, Lease: theirs}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.pending = slices.DeleteFunc(l.pending, func(e lease.Event) bool {
		return what == lease.EventAdded && reflect.DeepEqual(e, event)
	})
	l.pending = append(l.pending, event)
	l.more.Raise()
}

func (l *leases) take() []lease.Event {
	l.mu.Lock()
	defer l.mu.Unlock()
	events := l.pending
	l.pending = nil
	return events
}

func setSubnet(l *lease.Lease, pods netip.Prefix) {
	if pods.Addr().Is4() {
		l.EnableIPv4, l.Subnet = true, ip.FromIPNet(host.IPNet(pods))
	} else {
		l.EnableIPv6, l.IPv6Subnet = true, ip.FromIP6Net(host.IPNet(pods))
	}
}

func (l *leases) WatchLeases(ctx context.Context, receiver chan []lease.LeaseWatchResult) error {
	defer close(receiver)
	for l.more.Await(ctx) {
		// A result with no events would mean that there are no nodes.
		if events := l.take(); len(events) > 0 {
			select {
			case receiver <- []lease.LeaseWatchResult{{Events: events}}:
			case <-ctx.Done():
			}
		}
	}
	return nil
}

func (l *leases) AcquireLease(_ context.Context, attrs *lease.LeaseAttrs) (*lease.Lease, error) {
	l.attrs = *attrs
	own := &lease.Lease{Attrs: *attrs}
	for _, pods := range l.subnets {
		setSubnet(own, pods)
	}
	return own, nil
}

func (l *leases) GetNetworkConfig(context.Context) (*subnet.Config, error) { return l.config, nil }

func (l *leases) GetStoredMacAddresses(context.Context) (ipv4, ipv6 string) {
	return stableMAC(l.nodeName, "vxlan").String(), stableMAC(l.nodeName, "vxlan-v6").String()
}

// stableMAC lets a device be made again without its neighbours noticing.
func stableMAC(nodeName, purpose string) net.HardwareAddr {
	const locallyAdministered, multicast = 2, 1
	sum := sha256.Sum256([]byte(nodeName + "/" + purpose))
	sum[0] = sum[0]&^multicast | locallyAdministered
	return sum[:6]
}

// The rest of the interface is for flannel's own daemon; no backend calls it.

func (*leases) Name() string { return "knarr" }

func (*leases) GetStoredPublicIP(context.Context) (ipv4, ipv6 string) { return "", "" }

func (*leases) RenewLease(context.Context, *lease.Lease) error { return errors.ErrUnsupported }

func (*leases) CompleteLease(context.Context, *lease.Lease, *sync.WaitGroup) error {
	return errors.ErrUnsupported
}

func (*leases) HandleSubnetFile(string, *subnet.Config, bool, ip.IP4Net, ip.IP6Net, int) error {
	return errors.ErrUnsupported
}

func (*leases) WatchLease(context.Context, ip.IP4Net, ip.IP6Net, chan []lease.LeaseWatchResult) error {
	return errors.ErrUnsupported
}
