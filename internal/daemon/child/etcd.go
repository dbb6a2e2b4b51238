package child

import (
	"context"
	"errors"
	"time"

	"knarr/internal/base/pki"
	"knarr/internal/store/etcd"
	"knarr/pkg/cluster"
)

// etcd is a process of its own, so that its vote outlasts the apiserver's restarts.
func (p *process) etcd(ctx context.Context) error {
	agent := p.Node.AgentConfig
	member := etcd.Member{
		Log: p.log, Zap: p.upstream.Zap(), Control: &p.Control, Name: agent.NodeName, Address: agent.NodeIP,
	}
	if err := member.AwaitRoom(ctx); err != nil {
		return err
	}
	if err := cluster.InitEtcd(ctx, p.log, &p.Control); err != nil {
		return err
	}
	if err := member.EnsureCertificates(); err != nil {
		return err
	}
	components := newGroup(ctx)
	components.start("certificates", func(ctx context.Context) error {
		pki.KeepRenewing(ctx, p.log, p.Control.CertificateLifetime, member.EnsureCertificates)
		return nil
	})
	join := func(ctx context.Context, peerURL string) (string, error) {
		return cluster.JoinEtcd(ctx, p.log, &p.Control, p.Node, peerURL)
	}
	components.start("member", func(ctx context.Context) error {
		return member.Run(ctx, join, func(read func(context.Context) error) {
			p.heartbeat.watch(read)
			p.stages.Done("etcd has a quorum")
			p.ready()
		})
	})
	err := components.finish(nil, 1500*time.Millisecond)
	if errors.Is(err, etcd.ErrRemoved) {
		return leaveCluster("etcd has removed this member")
	}
	return err
}
