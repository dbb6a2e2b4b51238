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
	"knarr/internal/controlplane/servers"
	"knarr/internal/daemon/supervisor"
	"knarr/internal/host/runstate"
	"knarr/internal/node/enroll"
	"knarr/internal/node/runtime/cri"
	"knarr/internal/store/datastore"
	"knarr/pkg/cluster"
)

const (
	// checkPause lets the node's clients take up new certificates before they are doubted again.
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

// Doubt has a server asked.
func (m membership) Doubt() { m.doubts.Raise() }

// settleDoubts asks for new certificates, which either cure a refusal or bring
// word of the Node's deletion. It returns only then, or when ctx ends.
func (m membership) settleDoubts(ctx context.Context) error {
	for m.doubts.Await(ctx) {
		pause := checkPause
		switch err := retry.Until(ctx, m.log, "this node's certificates", func() error { return m.client.FetchCertificates(ctx) }); {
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

// nodeUnlessDeleted runs the node until its Node is deleted, and in later runs stays out.
func (p *process) nodeUnlessDeleted(ctx context.Context) error {
	if runstate.NodeDeleted.IsSet() {
		return p.stayOut(ctx)
	}
	if err := p.node(ctx); !errors.Is(err, enroll.ErrDeleted) {
		return err
	}
	// Over a permanent error knarr might exit, and its service manager's restart would join again.
	return errors.Join(enroll.ErrDeleted, runstate.NodeDeleted.Set(""))
}

// stayOut is all that the node child does on a host that has been removed from its cluster.
func (p *process) stayOut(ctx context.Context) error {
	if runstate.ServerRemoved.IsSet() && datastore.KindOf(&p.Control) == datastore.EmbeddedEtcd {
		// No start brings a former member back, so knarr may exit.
		return cmp.Or(p.stopPods(ctx), retry.Permanent(cluster.Removed(&p.Control)))
	}
	p.log.Error(runstate.WhyOut(p.Node.AgentConfig.NodeName) + ". To join again, restart knarr here with a valid token; to leave for good, run knarr uninstall")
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

// announce records this server, unless the others have removed it during this run.
func (c *plane) announce(ctx context.Context, self servers.Server) error {
	if err := c.noteRemoval(ctx); err != nil {
		return err
	}
	if err := servers.Announce(ctx, c.client, self); err != nil {
		return err
	}
	return runstate.ServerAnnounced.Set("")
}

// noteRemoval leaves the cluster if the others have removed this server. Embedded
// etcd tells a member so, but an external datastore lets any server stay.
func (c *plane) noteRemoval(ctx context.Context) error {
	if !runstate.ServerAnnounced.IsSet() || c.vault.Store.Kind == datastore.EmbeddedEtcd {
		return nil
	}
	retired, err := servers.WasRetired(ctx, c.client, c.name())
	if err != nil || !retired {
		return err
	}
	return leaveCluster("the other servers have removed this one")
}
