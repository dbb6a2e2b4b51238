package child

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"knarr/internal/base/retry"
	"knarr/internal/base/wakeup"
	"knarr/internal/daemon/supervisor"
	"knarr/internal/host/runstate"
	"knarr/internal/node/enroll"
	"knarr/internal/node/runtime/cri"
	"knarr/internal/store/datastore"
	"knarr/pkg/cluster"
)

const (
	// checkPause lets the node's clients take up new certificates before the next check.
	checkPause = 2 * time.Second
	// refusedPause is for a refusal that only the user can cure.
	refusedPause = time.Minute
)

// membership ties a run of knarr to the first Node that it has.
type membership struct {
	log    *slog.Logger
	client *enroll.Client
	doubts wakeup.Signal
}

func newMembership(log *slog.Logger, client *enroll.Client) membership {
	if uid := runstate.NodeUID.Value(); uid != "" {
		client.Resume(uid)
	}
	return membership{log, client, wakeup.New()}
}

// Registered notes the Node, unless this run has had one.
func (m membership) Registered(uid string) {
	if runstate.NodeUID.IsSet() {
		return
	}
	m.client.Resume(uid)
	if err := runstate.NodeUID.Set(uid); err != nil {
		m.log.Warn("cannot note which Node this host has: " + err.Error())
	}
}

// Doubt asks a server whether this host is still in the cluster.
func (m membership) Doubt() { m.doubts.Raise() }

// verifyOnDemand asks for new certificates, which either cure a refusal or bring
// word of the Node's deletion. It returns only then, or when ctx ends.
func (m membership) verifyOnDemand(ctx context.Context) error {
	for m.doubts.Await(ctx) {
		pause := checkPause
		switch err := m.fetchCertificates(ctx); {
		case errors.Is(err, enroll.ErrDeleted):
			return err
		case retry.IsPermanent(err):
			m.log.Error("this node's certificates are refused, and it cannot get new ones: " + err.Error())
			pause = refusedPause
		}
		retry.Pause(ctx, pause)
	}
	return nil
}

func (m membership) fetchCertificates(ctx context.Context) error {
	return retry.Until(ctx, m.log, "this node's certificates", func() error { return m.client.FetchCertificates(ctx) })
}

// nodeUnlessDeleted runs the node until its Node is deleted, and from then on keeps the host out of the cluster.
func (p *process) nodeUnlessDeleted(ctx context.Context) error {
	if runstate.NodeDeleted.IsSet() {
		return p.stayRemoved(ctx)
	}
	if err := p.node(ctx); !errors.Is(err, enroll.ErrDeleted) {
		return err
	}
	// Over a permanent error knarr might exit, and its service manager's restart would join again.
	return errors.Join(enroll.ErrDeleted, runstate.NodeDeleted.Set(""))
}

// stayRemoved is all that the node child does on a host that has been removed from its cluster.
func (p *process) stayRemoved(ctx context.Context) error {
	if runstate.ServerRemoved.IsSet() && datastore.KindOf(&p.Control) == datastore.EmbeddedEtcd {
		// No start brings a former member back, so knarr may exit.
		return cmp.Or(p.stopPods(ctx), retry.Permanent(cluster.Removed(&p.Control)))
	}
	p.log.Error(runstate.WhyOut(p.Node.AgentConfig.NodeName) +
		". To join again, restart knarr here with a valid token; to leave for good, run knarr uninstall")
	if err := p.stopPods(ctx); err != nil {
		return err
	}
	<-ctx.Done()
	return nil
}

// stopPods keeps them from running twice: the cluster starts them elsewhere, and can no longer stop them here.
func (p *process) stopPods(ctx context.Context) error {
	if p.Control.DisableAgent {
		return nil
	}
	return retry.Until(ctx, p.log, "this host's pods to stop", func() error {
		count, err := cri.StopAllPods(ctx, p.Node.AgentConfig.RuntimeSocket)
		if err == nil {
			p.log.Info(fmt.Sprintf("stopped %d pods; their volumes stay", count))
		}
		return err
	})
}

// leaveCluster asks for a plan without a control plane.
func leaveCluster(reason string) error {
	if err := errors.Join(runstate.NodeDeleted.Set(""), runstate.ServerRemoved.Set("")); err != nil {
		return err
	}
	return retry.Permanent(supervisor.Outdated{Reason: reason})
}
