package flannel

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"sync"
	"time"

	flannelipsec "github.com/flannel-io/flannel/pkg/backend/ipsec"
	"github.com/flannel-io/flannel/pkg/ip"
	"github.com/flannel-io/flannel/pkg/lease"
	"github.com/strongswan/govici/vici"
	"github.com/vishvananda/netlink"

	"knarr/pkg/daemons/config"
)

const (
	// tunnelCheckInterval paces new attempts. charon makes none after a peer has refused it.
	tunnelCheckInterval = 10 * time.Second
	checksBeforeWarning = 3
)

// certifiedTunnels is the ipsec backend with certificates. flannel's own knows only a shared
// key, so this uses its daemon and its policies, and gives the daemon other connections.
type certifiedTunnels struct {
	log      *slog.Logger
	node     *config.Node
	conf     backendConf
	identity ipsecIdentity
	anchors  []string
	own      *lease.Lease
	charon   *vici.Session
	// peers is by the connection's name.
	peers map[string]*certifiedPeer
}

type certifiedPeer struct {
	node         string
	failedChecks int
}

func (s *session) startCertified(log *slog.Logger, p *plan, up uplink) error {
	identity, err := loadIPSecIdentity(p.node)
	if err != nil {
		return err
	}
	data, err := json.Marshal(certifiedEnd{identity.subject})
	if err != nil {
		return err
	}
	t := &certifiedTunnels{
		log: log, node: p.node, conf: p.conf.Backend, identity: identity, peers: map[string]*certifiedPeer{},
	}
	t.anchors, err = identity.anchors()
	if err != nil {
		return err
	}
	t.own, err = s.leases.AcquireLease(s.ctx, &lease.LeaseAttrs{
		PublicIP: ip.FromIP(up.external(ipsec).ExtAddr), BackendType: ipsec, BackendData: data,
	})
	if err != nil {
		return err
	}
	if _, err := flannelipsec.NewCharonIKEDaemon(s.ctx, new(sync.WaitGroup), ""); err != nil {
		return err
	}
	go func() { s.stop(t.run(s.ctx, s.leases)) }()
	return nil
}

// run says why charon must be started again.
func (t *certifiedTunnels) run(ctx context.Context, others *leases) (err error) {
	t.charon, err = dialCharon(ctx)
	if err != nil {
		return err
	}
	defer t.charon.Close()
	err = tell(ctx, t.charon, "load-key", keyRequest{Type: "any", Data: string(t.identity.key)})
	checks := time.NewTicker(tunnelCheckInterval)
	defer checks.Stop()
	for err == nil {
		select {
		case <-ctx.Done():
			err = context.Cause(ctx)
		case <-checks.C:
			err = cmp.Or(t.checkIdentity(), t.checkTunnels(ctx))
		case <-others.more:
			for _, event := range others.take() {
				t.follow(ctx, event)
			}
		}
	}
	return err
}

// follow lets no peer hold up the others.
func (t *certifiedTunnels) follow(ctx context.Context, event lease.Event) {
	change := t.connect
	if event.Type == lease.EventRemoved {
		change = t.disconnect
	}
	if err := change(ctx, &event.Lease); err != nil && ctx.Err() == nil {
		t.log.Warn(fmt.Sprintf("the IPsec tunnel to %s: %v", event.Lease.Attrs.PublicIP, err))
	}
}

func (t *certifiedTunnels) connect(ctx context.Context, peer *lease.Lease) error {
	name := connectionName(peer)
	// peerOf has checked it.
	announced, node, _ := parseCertifiedEnd(peer.Attrs.BackendData)
	err := errors.Join(
		flannelipsec.AddXFRMPolicy(t.own, peer, netlink.XFRM_DIR_OUT, flannelReqID),
		flannelipsec.AddXFRMPolicy(peer, t.own, netlink.XFRM_DIR_IN, flannelReqID),
		flannelipsec.AddXFRMPolicy(peer, t.own, netlink.XFRM_DIR_FWD, flannelReqID),
	)
	if t.peers[name] != nil {
		return err
	}
	t.peers[name] = &certifiedPeer{node: node}
	return errors.Join(err,
		tell(ctx, t.charon, "load-conn", map[string]ikeConnection{name: t.connection(peer, announced.Subject)}),
		t.initiate(ctx, name))
}

// disconnect leaves the policies to prunePolicies.
func (t *certifiedTunnels) disconnect(ctx context.Context, peer *lease.Lease) error {
	name := connectionName(peer)
	delete(t.peers, name)
	err := tell(ctx, t.charon, "unload-conn", unloadRequest{name})
	// This fails if there is no tunnel to end.
	_ = tell(ctx, t.charon, "terminate", terminateRequest{Connection: name, Force: true, Timeout: withoutWaiting})
	return err
}

func (t *certifiedTunnels) initiate(ctx context.Context, name string) error {
	return tell(ctx, t.charon, "initiate", initiateRequest{Child: name, Timeout: withoutWaiting})
}

func (t *certifiedTunnels) checkIdentity() error {
	// The files do not match for a moment while they are replaced.
	if present, err := loadIPSecIdentity(t.node); err == nil && !reflect.DeepEqual(present, t.identity) {
		return errors.New("the node's certificate was renewed")
	}
	return nil
}

func (t *certifiedTunnels) checkTunnels(ctx context.Context) error {
	states, err := tunnelStates(ctx, t.charon)
	if err != nil {
		return err
	}
	for name, peer := range t.peers {
		if states[name] == tunnelUp {
			peer.failedChecks = 0
			continue
		}
		var refusal error
		if states[name] == tunnelAbsent {
			refusal = t.initiate(ctx, name)
		}
		peer.failedChecks++
		if peer.failedChecks == checksBeforeWarning {
			advice := errors.New("check that it runs, that UDP ports 500 and 4500 are open, and that both clocks are right")
			t.log.Warn(fmt.Sprintf("there is no IPsec tunnel to node %s: %v", peer.node, cmp.Or(refusal, advice)))
		}
	}
	return nil
}
