package flannel

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/netip"
	"slices"
	"sync"

	"github.com/flannel-io/flannel/pkg/backend"
	_ "github.com/flannel-io/flannel/pkg/backend/hostgw" // each of these registers a backend
	_ "github.com/flannel-io/flannel/pkg/backend/ipsec"
	_ "github.com/flannel-io/flannel/pkg/backend/vxlan"
	_ "github.com/flannel-io/flannel/pkg/backend/wireguard"
	"github.com/flannel-io/flannel/pkg/lease"
	"github.com/flannel-io/flannel/pkg/subnet"

	"knarr/internal/base/wakeup"
)

// session is one run of a flannel backend. A backend sets up its devices once,
// so they are repaired by a new session.
type session struct {
	leases *leases
	// ctx ends with the reason why the session is of no more use.
	ctx  context.Context
	stop context.CancelCauseFunc
	// inputs describes the uplink and subnets that it was started with.
	inputs string
	// devices has the index of each device when it was set up.
	devices map[string]int
	// knownPeers holds the peers that the backend knows.
	knownPeers map[string]peer
}

func sessionInputs(up uplink, subnets []netip.Prefix) string {
	return fmt.Sprintf("%s (index %d) at %s, subnets %s, MTU %d",
		up.device.Name, up.device.Index, up.local, subnets, up.podMTU)
}

func (n *Network) startSession(ctx context.Context, up uplink, subnets []netip.Prefix) (*session, error) {
	conf, err := n.flannelConfig(up)
	if err != nil {
		return nil, err
	}
	s := &session{inputs: sessionInputs(up, subnets), knownPeers: map[string]peer{}}
	s.leases = &leases{config: conf, nodeName: n.node.AgentConfig.NodeName, subnets: subnets, more: wakeup.New()}
	s.ctx, s.stop = context.WithCancelCause(ctx)
	if err := s.start(n.log, n.plan, up); err != nil {
		s.stop(err)
		return nil, err
	}
	context.AfterFunc(s.ctx, n.changed.Raise)
	return s, nil
}

func (s *session) start(log *slog.Logger, p *plan, up uplink) error {
	if p.is(ipsec) {
		if err := prepareCharon(p.node); err != nil {
			return err
		}
		go func() { s.stop(awaitCharonLost(s.ctx)) }()
	}
	if p.usesCertificates() {
		return s.startCertified(log, p, up)
	}
	lifetime := s.ctx
	if p.is(wireguard) {
		// flannel deletes the device when this ends, which would cut pods off while knarr is stopped.
		lifetime = context.WithoutCancel(s.ctx)
		if err := prepareWireguardKey(p.node); err != nil {
			return err
		}
	}
	chosen, err := backend.NewManager(s.ctx, s.leases, up.external(p.conf.Backend.Type)).GetBackend(p.conf.Backend.Type)
	if err != nil {
		return err
	}
	network, err := chosen.RegisterNetwork(lifetime, new(sync.WaitGroup), s.leases.config)
	if err != nil {
		return err
	}
	s.devices, err = p.tuneDevices(up.podMTU)
	if err != nil {
		return err
	}
	go network.Run(s.ctx)
	return nil
}

func (p *plan) flannelConfig(up uplink) (*subnet.Config, error) {
	conf := p.conf
	_, assumed := conf.overhead()
	conf.Backend.MTU = up.podMTU + assumed
	if p.is(ipsec) {
		conf.Backend.PSK = p.ipsecKey()
	}
	text, err := json.Marshal(conf)
	if err != nil {
		return nil, err
	}
	return subnet.ParseConfig(string(text))
}

// follow tells the backend of peers that are new, changed, gone or not installed.
func (s *session) follow(peers []peer, installed func(peer) bool) {
	wanted := map[string]peer{}
	for _, other := range peers {
		wanted[other.name] = other
	}
	for name, known := range s.knownPeers {
		if slices.Equal(known.ends, wanted[name].ends) {
			continue
		}
		delete(s.knownPeers, name)
		// vxlan would spend a minute on entries that have been pruned already.
		if s.leases.config.BackendType != vxlan {
			s.leases.notify(lease.EventRemoved, known)
		}
	}
	for _, other := range peers {
		if _, known := s.knownPeers[other.name]; !known || !installed(other) {
			s.knownPeers[other.name] = other
			s.leases.notify(lease.EventAdded, other)
		}
	}
}
