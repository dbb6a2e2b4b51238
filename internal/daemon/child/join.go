package child

import (
	"context"
	"errors"
	"os"
	"reflect"

	"knarr/internal/base/kubeclient"
	"knarr/internal/base/pki"
	"knarr/internal/base/retry"
	"knarr/internal/daemon/metrics"
	"knarr/internal/daemon/supervisor"
	"knarr/internal/node/enroll"
	"knarr/internal/protocol/token"
)

// takeServerSecrets has a server's node join like any other, with the token and
// key that the control plane has written by now.
func (p *process) takeServerSecrets() error {
	own, err := token.Read(p.Control.Runtime.TokenFile)
	if err != nil {
		return err
	}
	p.Node.Token = own.Encode()
	if !p.Control.HasIPSecKey() {
		return nil
	}
	key, err := os.ReadFile(p.Control.Runtime.IPSECKey)
	p.Node.AgentConfig.IPSECPSK = string(key)
	return err
}

// join gives the node its credentials, its way to the API and its view of the Node.
func (p *process) join(components *group) (*ownNode, error) {
	client, err := enroll.NewClient(p.log, &p.Node)
	if err != nil {
		return nil, err
	}
	p.enrolled = client
	member := newMembership(p.log, client)
	if err := p.keepCredentials(components, member); err != nil {
		return nil, err
	}
	api, err := kubeclient.New(p.Node.AgentConfig.KubeConfigKubelet)
	if err != nil {
		return nil, err
	}
	own, err := newOwnNode(p.log, api, p.Node.AgentConfig.NodeName, member)
	if err != nil {
		return nil, err
	}
	components.start("own-node", func(ctx context.Context) error {
		own.source.RunWithContext(ctx)
		return nil
	})
	components.start("membership", member.verifyOnDemand)
	return own, nil
}

func (p *process) keepCredentials(components *group, member membership) error {
	client := member.client
	if p.Joined == nil {
		client.BesideServer(p.Control.Runtime.TokenFile)
	}
	components.start("certificates", func(ctx context.Context) error {
		pki.KeepRenewing(ctx, p.log, p.certificateLifetime(), func() error { return client.RenewCertificates(ctx) })
		return nil
	})
	if p.Joined == nil {
		// A server's node has the API beside it, and needs only tunnels to any others.
		err := member.fetchCertificates(components.ctx)
		err = errors.Join(err, enroll.WriteKubeconfigs(&p.Node, p.Node.ServerAddress))
		if err != nil || p.Control.NoLeaderElect {
			return err
		}
		return p.keepTunnels(components, enroll.NewUplink(p.log, &p.Node, client, member.Doubt))
	}

	// With the servers away, the certificates of the last run have to do.
	err := client.FetchCertificates(components.ctx)
	postponed := err != nil && !retry.IsPermanent(err) && client.HasCertificates()
	if err != nil && !postponed {
		if err := member.fetchCertificates(components.ctx); err != nil {
			return err
		}
	}
	link, err := p.startUplink(components, member)
	if err != nil {
		return err
	}
	components.start("join", func(ctx context.Context) error {
		if postponed {
			if err := member.fetchCertificates(ctx); err != nil {
				return err
			}
		}
		return p.followSettings(ctx, client, link)
	})
	return nil
}

func (p *process) startUplink(components *group, member membership) (*enroll.Uplink, error) {
	link := enroll.NewUplink(p.log, &p.Node, member.client, member.Doubt)
	link.Services = p.agentServices()
	listener, err := link.Listen()
	if err != nil {
		return nil, err
	}
	components.start("balancer", func(ctx context.Context) error { return link.Balance(ctx, listener) })
	if err := enroll.WriteKubeconfigs(&p.Node, "https://"+listener.Addr().String()); err != nil {
		return nil, err
	}
	return link, p.keepTunnels(components, link)
}

func (p *process) keepTunnels(components *group, link *enroll.Uplink) error {
	metrics.ForUplink(link.Losses.Load)
	api, err := kubeclient.New(p.Node.AgentConfig.KubeConfigK3sController)
	if err == nil {
		components.start("uplink", func(ctx context.Context) error { return link.Run(ctx, api) })
	}
	return err
}

// followSettings asks after each new tunnel, since settings change only when a
// server restarts.
func (p *process) followSettings(ctx context.Context, client *enroll.Client, link *enroll.Uplink) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-link.Connected:
		}
		err := retry.Until(ctx, p.log, "the cluster's settings", func() error {
			settings, err := client.FetchSettings(ctx)
			settings.ServerVersion = p.Joined.ServerVersion
			if err == nil && !reflect.DeepEqual(settings, *p.Joined) {
				return retry.Permanent(supervisor.Outdated{Reason: "the cluster's settings have changed"})
			}
			return err
		})
		if err != nil {
			return err
		}
	}
}
