package rootless

import (
	"context"
	"errors"
	"log/slog"
	"net/netip"
	"slices"
	"testing"

	"github.com/rootless-containers/rootlesskit/v2/pkg/port"
)

func TestAPortThatTheUserMayNotListenOnIsMoved(t *testing.T) {
	node := netip.MustParseAddr("10.41.0.100")
	for _, c := range []struct {
		ports    Ports
		number   int
		hostIP   string
		hostPort int
	}{
		{Ports{Lowest: 1024}, 80, "0.0.0.0", 10080},
		{Ports{Lowest: 1024}, 1023, "0.0.0.0", 11023},
		{Ports{Lowest: 1024}, 1024, "0.0.0.0", 1024},
		{Ports{netip.MustParseAddr("192.0.2.1"), 80}, 80, "192.0.2.1", 80},
	} {
		want := port.Spec{
			Proto: "udp", ParentIP: c.hostIP, ParentPort: c.hostPort, ChildIP: "10.41.0.100", ChildPort: c.number,
		}
		if got := c.ports.spec("UDP", c.number, node); got != want {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
}

// forwarder notes the changes to its ports, and cannot have the busy one.
type forwarder struct {
	port.Manager
	present        []port.Status
	busy           int
	added, removed []int
}

func (f *forwarder) ListPorts(context.Context) ([]port.Status, error) { return f.present, nil }

func (f *forwarder) AddPort(_ context.Context, spec port.Spec) (*port.Status, error) {
	if spec.ParentPort == f.busy {
		return nil, errors.New("address already in use")
	}
	f.added = append(f.added, spec.ParentPort)
	return &port.Status{}, nil
}

func (f *forwarder) RemovePort(_ context.Context, id int) error {
	f.removed = append(f.removed, id)
	return nil
}

func TestConvergeNeverRemovesTheAPIsPort(t *testing.T) {
	toNode := func(number int) port.Spec { return Ports{}.spec("tcp", number, netip.MustParseAddr("10.41.0.100")) }
	for _, c := range []struct {
		name                   string
		wanted, added, removed []int
		busy                   int
	}{
		{name: "no change", wanted: []int{80}},
		{name: "a Service is gone", removed: []int{80}},
		{name: "a port has changed", wanted: []int{81}, added: []int{81}, removed: []int{80}},
		{name: "a busy port holds up no other", wanted: []int{80, 81, 82}, added: []int{82}, busy: 81},
	} {
		f := &forwarder{busy: c.busy, present: []port.Status{
			{ID: 6443, Spec: Ports{}.spec("tcp", 6443, netip.Addr{})}, {ID: 80, Spec: toNode(80)},
		}}
		wanted := map[port.Spec]bool{}
		for _, number := range c.wanted {
			wanted[toNode(number)] = true
		}
		err := converge(t.Context(), slog.New(slog.DiscardHandler), f, wanted)
		if !slices.Equal(f.added, c.added) || !slices.Equal(f.removed, c.removed) || (err != nil) != (c.busy != 0) {
			t.Errorf("%s: added %v, removed %v, %v", c.name, f.added, f.removed, err)
		}
	}
}
