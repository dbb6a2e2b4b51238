package netpol

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/netip"
	"time"

	"github.com/mdlayher/netlink"
	"golang.org/x/time/rate"

	"knarr/internal/base/retry"
	"knarr/internal/protocol/flow"
)

// Denial is a packet that the policies have dropped. The identifier of a ping stands for the port of its source.
type Denial struct {
	flow.Denial
	Protocol flow.Protocol
	From, To netip.AddrPort
	Bytes    uint64
}

// Denials are the packets that the rules log. The zero value has none.
type Denials struct {
	Packets <-chan Denial
	// Err says why this node cannot see them.
	Err error
}

// denialFeed shares the kernel's log group, which takes one listener. Either consumer may be nil.
type denialFeed struct {
	kernel  *netlink.Conn
	audit   io.WriteCloser
	watcher chan Denial
}

func feedAuditLog(path string) (*denialFeed, error) {
	file, err := openAuditLog(path)
	if err != nil {
		return nil, err
	}
	kernel, err := listenToDenials()
	if err != nil {
		file.Close()
		return nil, fmt.Errorf("--network-policy-audit-log: %w", err)
	}
	return &denialFeed{kernel: kernel, audit: file}, nil
}

// WatchDenials has the rules log what they deny. Call it once, before Run.
func (e *Enforcer) WatchDenials() Denials {
	if e.denials == nil {
		kernel, err := listenToDenials()
		if err != nil {
			return Denials{Err: err}
		}
		e.denials = &denialFeed{kernel: kernel}
	}
	e.denials.watcher = make(chan Denial, 1024)
	return Denials{Packets: e.denials.watcher}
}

// run passes denials on until ctx ends.
func (f *denialFeed) run(ctx context.Context, log *slog.Logger, enforced func() *view) {
	if f.audit != nil {
		defer f.audit.Close()
	}
	context.AfterFunc(ctx, func() { f.kernel.Close() })
	warnings := rate.Sometimes{Interval: time.Minute}
	for {
		messages, err := f.kernel.Receive()
		for _, message := range messages {
			if d, denied, ok := decodeDenial(message); ok {
				err = f.pass(denied, explain(enforced(), d, denied))
			}
		}
		if err != nil {
			if !retry.Pause(ctx, 100*time.Millisecond) {
				return
			}
			warnings.Do(func() { log.Warn("some of the network policies' denials are not recorded: " + err.Error()) })
		}
	}
}

func (f *denialFeed) pass(denied packet, entry auditEntry) error {
	select {
	case f.watcher <- Denial{
		Denial:   flow.Denial{Direction: string(entry.Direction), Policies: entry.Policies, Reason: entry.Reason},
		Protocol: denied.protocol, Bytes: uint64(denied.length),
		From: netip.AddrPortFrom(denied.from.Addr(), cmp.Or(denied.pingID, denied.from.Port())), To: denied.to,
	}:
	default:
		// The rules log only a sample of a flood, and a slow watcher must not cost the audit log any of it.
	}
	if f.audit == nil {
		return nil
	}
	return json.NewEncoder(f.audit).Encode(entry)
}
