// Package daemonargs derives the settings of the kubelet and kube-proxy from
// the configuration and the host's traits.
package daemonargs

import (
	"knarr/internal/base/args"
	"knarr/internal/host"
	"knarr/pkg/daemons/config"
)

// KubeProxy returns kube-proxy's arguments.
func KubeProxy(agent *config.Agent, traits host.Traits) []string {
	defaults := args.Defaults{
		"kubeconfig":           agent.KubeConfigKubeProxy,
		"hostname-override":    agent.NodeName,
		"cluster-cidr":         args.List(agent.ClusterCIDRs),
		"proxy-mode":           string(traits.PacketFilter),
		"healthz-bind-address": "127.0.0.1:10256",
		// In nftables mode the default is the primary address only.
		nodePortAddressesFlag: nodePortAddresses(agent),
		// knarr relays localhost itself. kube-proxy would set route_localnet.
		"iptables-localhost-nodeports": "false",
	}
	if traits.NestedNetwork {
		defaults["conntrack-max-per-core"] = "0"
	}
	if traits.UserNamespace {
		defaults["conntrack-tcp-timeout-established"], defaults["conntrack-tcp-timeout-close-wait"] = "0s", "0s"
	}
	return args.Merge(defaults, agent.ExtraKubeProxyArgs)
}
