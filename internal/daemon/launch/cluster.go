package launch

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"

	"knarr/internal/base/logging/upstreamlog"
	"knarr/internal/base/retry"
	"knarr/internal/daemon/child"
	"knarr/internal/host/runstate"
	"knarr/internal/protocol/join"
	"knarr/internal/protocol/token"
	"knarr/internal/release/version"
	"knarr/internal/store/datastore"
	"knarr/internal/store/etcd"
	"knarr/pkg/cluster"
)

// enterCluster completes the configuration with what the cluster has agreed on.
func (l *launcher) enterCluster(ctx context.Context) error {
	control := &l.spec.Control
	if runstate.ServerRemoved.IsSet() {
		// All that is left to run is the runtime, which needs the settings.
		_, err := l.spec.Inherit()
		return err
	}
	mustJoin, err := cluster.Prepare(l.log, control)
	if err == nil {
		err = recordVersion(control)
	}
	if err == nil && mustJoin {
		err = l.joinServers(ctx)
	}
	if err == nil {
		l.spec.InEffect, err = l.spec.Inherit()
	}
	control.NoLeaderElect = datastore.KindOf(control) == datastore.SQLite
	return err
}

func (l *launcher) joinServers(ctx context.Context) error {
	control := &l.spec.Control
	// After an earlier stay in the cluster, the file may be all there is.
	stored, _ := token.Read(control.Runtime.TokenFile)
	client, err := child.JoiningClient(l.log, l.spec.Config, cmp.Or(control.Token, stored.Encode()))
	if err != nil {
		return err
	}
	var offer join.ServerOffer
	err = retry.Until(ctx, l.log, "the server", func() (err error) {
		offer, err = client.FetchServerOffer(ctx)
		return err
	})
	if err != nil {
		return err
	}
	if version.IsTooFar(offer.Version) {
		return fmt.Errorf("%s runs %s, and servers may differ by one minor version: install that one", control.JoinURL, offer.Version)
	}
	return cluster.Join(l.log, control, offer)
}

func (l *launcher) reset(ctx context.Context) error {
	upstream := upstreamlog.New(ctx, l.log, "datastore", l.spec.Log.Debug)
	upstream.CaptureLogrus()
	return cluster.Reset(ctx, etcd.Member{
		Log: l.log, Zap: upstream.Zap(), Control: &l.spec.Control,
		Name: l.spec.Node.AgentConfig.NodeName, Address: netip.AddrFrom4([4]byte{127, 0, 0, 1}),
	})
}
