package config

import (
	"maps"
	"slices"
)

// FindUnused reports the options that others leave without effect, after SetDefaults. c is nil
// on an agent. These are no mistakes, since one file often serves hosts of several kinds.
func FindUnused(c *Control, node *Node, report func(option, reason string)) {
	unusedIf := func(holds bool, reason string, given isSet) {
		for _, option := range slices.Sorted(maps.Keys(given)) {
			if holds && given[option] {
				report(option, reason)
			}
		}
	}
	plain := Node{DataDir: node.DataDir}
	plain.SetDefaults()
	if c != nil {
		unusedIf(c.DisableAgent, "this server has no node", containerdOptions(node, &plain))
		unusedIf(c.DisableAgent, "this server has no node", nodeOptions(node, &plain))
		unusedIf(c.NoScheduler, "no scheduler runs here", isSet{"kube-scheduler-arg": len(c.ExtraSchedulerAPIArgs) > 0})
		unusedIf(c.DisableKubeProxy, "kube-proxy is disabled",
			isSet{"kube-proxy-arg": len(node.AgentConfig.ExtraKubeProxyArgs) > 0})
		unusedIf(c.DisableCCM, "the cloud controller is disabled",
			isSet{"kube-cloud-controller-manager-arg": len(c.ExtraCloudControllerArgs) > 0})
		unusedIf(c.Disabled(AddonLocalStorage), "local-storage is disabled",
			isSet{"default-local-storage-path": c.DefaultLocalStoragePath != ""})
		unusedIf(c.FlannelBackend == FlannelBackendNone, "flannel-backend is none",
			isSet{"flannel-external-ip": c.Flannel.ExternalIP, "flannel-ipv6-masq": c.Flannel.IPv6Masquerade})
		unusedIf(!c.Features.Multicast && !c.DisableAgent, "multicast is off",
			isSet{"multicast-interfaces": len(node.MulticastInterfaces) > 0})
		unusedIf(c.Datastore.Endpoint != "", "datastore-endpoint names the datastore", isSet{"cluster-init": c.ClusterInit})
		unusedIf(c.Datastore.Endpoint == "", "there is no datastore-endpoint", isSet{
			"datastore-cafile": c.Datastore.CAFile != "", "datastore-certfile": c.Datastore.CertFile != "",
			"datastore-keyfile": c.Datastore.KeyFile != "",
		})
		unusedIf(c.AgentToken == c.Token, "it is the same as token, which joins agents too and gives a server's rights",
			isSet{"agent-token": c.AgentToken != ""})
		unusedIf(c.Snapshots.S3.Bucket != "", "etcd-s3-bucket is given, and so the Secret is not read",
			isSet{"etcd-s3-config-secret": c.Snapshots.S3.ConfigSecret != ""})
	}
	unusedIf(node.HasExternalRuntime(), "it is for the embedded containerd, which does not run",
		containerdOptions(node, &plain))
	unusedIf(node.Docker, "with docker, the settings of the host's cri-dockerd name Docker's socket",
		isSet{"container-runtime-endpoint": node.ContainerRuntimeEndpoint != ""})
}

// containerdOptions are those of the embedded containerd. plain is a node with only defaults.
func containerdOptions(node, plain *Node) isSet {
	agent, usual := node.AgentConfig, plain.AgentConfig
	return isSet{
		"default-runtime":                   node.DefaultRuntime != plain.DefaultRuntime,
		"disable-default-registry-endpoint": node.Containerd.NoDefaultEndpoint,
		"embedded-registry-port":            node.EmbeddedRegistryPort != plain.EmbeddedRegistryPort,
		"nonroot-devices":                   node.Containerd.NonrootDevices,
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
		"multicast-interfaces":              len(node.MulticastInterfaces) > 0,
		"network-policy-audit-log":          agent.NetworkPolicyAuditLog != "",
		"node-external-dns":                 len(agent.NodeExternalDNSs) > 0,
		"node-internal-dns":                 len(agent.NodeInternalDNSs) > 0,
		"node-label":                        len(agent.NodeLabels) > 0,
		"node-taint":                        len(agent.NodeTaints) > 0,
		"protect-kernel-defaults":           agent.ProtectKernelDefaults,
		"resolv-conf":                       agent.ResolvConf != "",
		"strongswan-dir":                    agent.StrongSwanDir != usual.StrongSwanDir,
	}
}
