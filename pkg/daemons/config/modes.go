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

// modes refuses the options that a chosen mode would ignore.
func (v validator) modes(c *Control, node *Node) {
	plain := Node{DataDir: node.DataDir}
	plain.SetDefaults()
	agent, usual := node.AgentConfig, plain.AgentConfig
	embeddedOnly := map[string]bool{
		"default-runtime": node.DefaultRuntime != plain.DefaultRuntime, "snapshotter": agent.Snapshotter != usual.Snapshotter,
		"pause-image": agent.PauseImage != usual.PauseImage, "private-registry": agent.PrivateRegistry != usual.PrivateRegistry,
		"disable-default-registry-endpoint": node.Containerd.NoDefaultEndpoint, "selinux": !node.DisableSELinux, "rootless": agent.Rootless,
	}
	const setItThere = "it is for the embedded containerd"
	v.exclude("container-runtime-endpoint", node.ContainerRuntimeEndpoint != "", setItThere, embeddedOnly)
	v.exclude("docker", node.Docker, setItThere, embeddedOnly)
	v.exclude("docker", node.Docker, "name cri-dockerd's socket without docker, and Docker's own in cri-dockerd's settings",
		map[string]bool{"container-runtime-endpoint": node.ContainerRuntimeEndpoint != ""})
	v.rootless(c, node)
	if c == nil {
		return
	}
	v.exclude("disable-scheduler", c.NoScheduler, "no scheduler runs here", map[string]bool{"kube-scheduler-arg": len(c.ExtraSchedulerAPIArgs) > 0})
	v.exclude("disable-kube-proxy", c.DisableKubeProxy, "kube-proxy does not run", map[string]bool{"kube-proxy-arg": len(agent.ExtraKubeProxyArgs) > 0})
	v.exclude("disable-cloud-controller", c.DisableCCM, "it does not run", map[string]bool{"kube-cloud-controller-manager-arg": len(c.ExtraCloudControllerArgs) > 0})
	delete(embeddedOnly, "rootless")
	for _, nodeOnly := range []map[string]bool{embeddedOnly, {
		"container-runtime-endpoint": node.ContainerRuntimeEndpoint != "", "image-service-endpoint": node.ImageServiceEndpoint != "", "docker": node.Docker,
		"kubelet-arg": len(agent.ExtraKubeletArgs) > 0, "kube-proxy-arg": len(agent.ExtraKubeProxyArgs) > 0,
		"node-label": len(agent.NodeLabels) > 0, "node-taint": len(agent.NodeTaints) > 0, "resolv-conf": agent.ResolvConf != "",
		"protect-kernel-defaults": agent.ProtectKernelDefaults, "network-policy-audit-log": agent.NetworkPolicyAuditLog != "",
		"image-credential-provider-bin-dir": agent.ImageCredProvBinDir != usual.ImageCredProvBinDir,
		"image-credential-provider-config":  agent.ImageCredProvConfig != usual.ImageCredProvConfig,
		"flannel-conf":                      node.FlannelConfOverride, "flannel-cni-conf": node.FlannelCNIConf != "", "flannel-mtu": node.FlannelMTU != 0,
		"flannel-no-checksum-offload": node.FlannelNoChecksumOffload, "strongswan-dir": agent.StrongSwanDir != usual.StrongSwanDir,
	}} {
		v.exclude("disable-agent", c.DisableAgent, "this server has no node", nodeOnly)
	}
}

func (v validator) rootless(c *Control, node *Node) {
	exclude := func(reason string, given map[string]bool) {
		v.exclude("rootless", node.AgentConfig.Rootless, reason, given)
	}
	ip := node.AgentConfig.NodeIP
	exclude("the node has a network of its own, so name the host's address in node-external-ip",
		map[string]bool{"node-ip": ip.IsValid() && !netip.MustParsePrefix(RootlessNetwork).Contains(ip), "flannel-iface": node.FlannelIface != ""})
	if c == nil {
		exclude("the host's loopback is out of reach, so give another of its addresses", map[string]bool{"server": isLoopback(node.ServerAddress)})
		return
	}
	exclude("other servers could not reach its etcd", map[string]bool{"cluster-init": c.ClusterInit, "server": c.JoinURL != ""})
	exclude("only UDP over IPv4 is forwarded between nodes, so use vxlan or wireguard with IPv4 ranges", map[string]bool{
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

func (v validator) exclude(mode string, chosen bool, reason string, given map[string]bool) {
	for _, option := range slices.Sorted(maps.Keys(given)) {
		if chosen && given[option] {
			v.report(fmt.Sprintf("%s does not go with %s: %s", option, mode, reason), option, mode)
		}
	}
}
