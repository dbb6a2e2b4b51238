package config

import (
	"fmt"
	"maps"
	"net/netip"
	"net/url"
	"slices"
)

// RootlessNetwork holds a rootless node's address. It is outside the default ranges for
// pods and Services, and QEMU's and VirtualBox's 10.0.2.0/24.
const RootlessNetwork = "10.41.0.0/24"

// isSet tells, by name, whether the user has set each of some options.
type isSet map[string]bool

// modes refuses the options that a chosen mode would ignore.
func (v validator) modes(c *Control, node *Node) {
	plain := Node{DataDir: node.DataDir}
	plain.SetDefaults()
	agent := node.AgentConfig

	embeddedOnly := containerdOptions(node, &plain)
	embeddedOnly["rootless"] = agent.Rootless
	const forContainerd = "it is for the embedded containerd"
	v.exclude("container-runtime-endpoint", node.ContainerRuntimeEndpoint != "", forContainerd, embeddedOnly)
	v.exclude("docker", node.Docker, forContainerd, embeddedOnly)
	v.exclude("docker", node.Docker,
		"name cri-dockerd's socket without docker, and Docker's own in cri-dockerd's settings",
		isSet{"container-runtime-endpoint": node.ContainerRuntimeEndpoint != ""})
	v.rootless(c, node)
	if c == nil {
		return
	}
	v.exclude("disable-scheduler", c.NoScheduler, "no scheduler runs here",
		isSet{"kube-scheduler-arg": len(c.ExtraSchedulerAPIArgs) > 0})
	v.exclude("disable-kube-proxy", c.DisableKubeProxy, "kube-proxy does not run",
		isSet{"kube-proxy-arg": len(agent.ExtraKubeProxyArgs) > 0})
	v.exclude("disable-cloud-controller", c.DisableCCM, "it does not run",
		isSet{"kube-cloud-controller-manager-arg": len(c.ExtraCloudControllerArgs) > 0})
	v.exclude("disable-agent", c.DisableAgent, "this server has no node", containerdOptions(node, &plain))
	v.exclude("disable-agent", c.DisableAgent, "this server has no node", nodeOptions(node, &plain))
}

// containerdOptions are those of the embedded containerd. plain is a node with only defaults.
func containerdOptions(node, plain *Node) isSet {
	agent, usual := node.AgentConfig, plain.AgentConfig
	return isSet{
		"default-runtime":                   node.DefaultRuntime != plain.DefaultRuntime,
		"disable-default-registry-endpoint": node.Containerd.NoDefaultEndpoint,
		"pause-image":                       agent.PauseImage != usual.PauseImage,
		"private-registry":                  agent.PrivateRegistry != usual.PrivateRegistry,
		"selinux":                           !node.DisableSELinux,
		"snapshotter":                       agent.Snapshotter != usual.Snapshotter,
	}
}

// nodeOptions are the other options that need a node.
func nodeOptions(node, plain *Node) isSet {
	agent, usual := node.AgentConfig, plain.AgentConfig
	return isSet{
		"container-runtime-endpoint":        node.ContainerRuntimeEndpoint != "",
		"docker":                            node.Docker,
		"flannel-cni-conf":                  node.FlannelCNIConf != "",
		"flannel-conf":                      node.FlannelConfOverride,
		"flannel-mtu":                       node.FlannelMTU != 0,
		"flannel-no-checksum-offload":       node.FlannelNoChecksumOffload,
		"image-credential-provider-bin-dir": agent.ImageCredProvBinDir != usual.ImageCredProvBinDir,
		"image-credential-provider-config":  agent.ImageCredProvConfig != usual.ImageCredProvConfig,
		"image-service-endpoint":            node.ImageServiceEndpoint != "",
		"kube-proxy-arg":                    len(agent.ExtraKubeProxyArgs) > 0,
		"kubelet-arg":                       len(agent.ExtraKubeletArgs) > 0,
		"network-policy-audit-log":          agent.NetworkPolicyAuditLog != "",
		"node-label":                        len(agent.NodeLabels) > 0,
		"node-taint":                        len(agent.NodeTaints) > 0,
		"protect-kernel-defaults":           agent.ProtectKernelDefaults,
		"resolv-conf":                       agent.ResolvConf != "",
		"strongswan-dir":                    agent.StrongSwanDir != usual.StrongSwanDir,
	}
}

func (v validator) rootless(c *Control, node *Node) {
	exclude := func(reason string, given isSet) { v.exclude("rootless", node.AgentConfig.Rootless, reason, given) }
	ip := node.AgentConfig.NodeIP
	exclude("the node has a network of its own, so name the host's address in node-external-ip", isSet{
		"node-ip":       ip.IsValid() && !netip.MustParsePrefix(RootlessNetwork).Contains(ip),
		"flannel-iface": node.FlannelIface != "",
	})
	if c == nil {
		exclude("the host's loopback is out of reach, so give another of its addresses",
			isSet{"server": isLoopback(node.ServerAddress)})
		return
	}
	exclude("other servers could not reach its etcd", isSet{"cluster-init": c.ClusterInit, "server": c.JoinURL != ""})
	exclude("only UDP over IPv4 is forwarded between nodes, so use vxlan or wireguard with IPv4 ranges", isSet{
		"flannel-backend": c.FlannelBackend == FlannelBackendHostGW || c.FlannelBackend == FlannelBackendIPSEC,
		"cluster-cidr":    slices.ContainsFunc(firstAddresses(c.ClusterIPRanges), netip.Addr.Is6),
	})
}

func isLoopback(address string) bool {
	parsed, err := url.Parse(address)
	if err != nil {
		return false
	}
	ip, _ := netip.ParseAddr(parsed.Hostname())
	return ip.IsLoopback() || parsed.Hostname() == "localhost"
}

func (v validator) exclude(mode string, chosen bool, reason string, given isSet) {
	for _, option := range slices.Sorted(maps.Keys(given)) {
		if chosen && given[option] {
			v.report(fmt.Sprintf("%s does not go with %s: %s", option, mode, reason), option, mode)
		}
	}
}
