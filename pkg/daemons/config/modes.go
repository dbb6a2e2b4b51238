package config

import (
	"fmt"
	"maps"
	"slices"
)

// modes refuses the options that a chosen mode would ignore.
func (v validator) modes(c *Control, node *Node) {
	var plain Node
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
	}} {
		v.exclude("disable-agent", c.DisableAgent, "this server has no node", nodeOnly)
	}
	v.exclude("rootless", agent.Rootless, "other servers could not reach its etcd", map[string]bool{"cluster-init": c.ClusterInit, "server": c.JoinURL != ""})
}

func (v validator) exclude(mode string, chosen bool, reason string, given map[string]bool) {
	for _, option := range slices.Sorted(maps.Keys(given)) {
		if chosen && given[option] {
			v.report(fmt.Sprintf("%s does not go with %s: %s", option, mode, reason), option, mode)
		}
	}
}
