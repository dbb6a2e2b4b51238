package daemonargs

import (
	"cmp"
	"slices"
	"testing"

	"knarr/internal/host"
)

func TestKubeProxyArguments(t *testing.T) {
	const usual = `--cluster-cidr=10.42.0.0/16,fd42::/56 --healthz-bind-address=127.0.0.1:10256
		--hostname-override=n1 --iptables-localhost-nodeports=false --kubeconfig=/proxy
		--nodeport-addresses=all --proxy-mode=nftables`
	for _, c := range []struct {
		name             string
		traits           host.Traits
		addresses, extra []string
		want             string
	}{
		{name: "defaults"},
		{name: "iptables", traits: host.Traits{PacketFilter: host.IPTables}, want: "-proxy-mode --proxy-mode=iptables"},
		{name: "in a container", traits: host.Traits{NestedNetwork: true}, want: "--conntrack-max-per-core=0"},
		{
			name:   "in a user namespace",
			traits: host.Traits{UserNamespace: true},
			want:   "--conntrack-tcp-timeout-established=0s --conntrack-tcp-timeout-close-wait=0s",
		},
		{
			name:      "service addresses",
			addresses: []string{"localhost", "100.64.0.0/10"},
			want:      "-nodeport-addresses --nodeport-addresses=primary,100.64.0.0/10",
		},
		{name: "the user's", extra: []string{"proxy-mode=ipvs", "v=2"}, want: "-proxy-mode --proxy-mode=ipvs --v=2"},
	} {
		agent := &testNode("/d").AgentConfig
		agent.KubeConfigKubeProxy, agent.ServiceAddresses, agent.ExtraKubeProxyArgs = "/proxy", c.addresses, c.extra
		c.traits.PacketFilter = cmp.Or(c.traits.PacketFilter, host.NFTables)
		if got, want := KubeProxy(agent, c.traits), changed(usual, c.want); !slices.Equal(got, want) {
			t.Errorf("%s:\n got %q\nwant %q", c.name, got, want)
		}
	}
}
