package options

func componentOptions(t *target) table {
	return table{
		{
			name: "disable", scope: serverOnly,
			usage: "Add-on to leave out and remove, such as coredns",
			value: list(matching("NAME", `[^\s;\[\]"']+`, "an add-on's name: separate names with commas"), &t.Control.Disables),
		},
		{
			name: "prune-manifests", scope: serverOnly,
			usage: "Delete the objects of a manifest that has been gone for 30 s",
			value: toggle(&t.Control.PruneManifests),
		},
		{
			name: "disable-cloud-controller", scope: serverOnly,
			usage: "Leave nodes' addresses and provider IDs to the kubelet, or to your own cloud controller",
			value: toggle(&t.Control.DisableCCM),
		},
		{
			name: "kube-apiserver-arg", scope: serverOnly,
			usage: "Extra flag for the apiserver",
			value: passThrough(&t.Control.ExtraAPIArgs),
		},
		{
			name: "kube-controller-manager-arg", hiddenAliases: []string{"kube-controller-arg"}, scope: serverOnly,
			usage: "Extra flag for the controller-manager",
			value: passThrough(&t.Control.ExtraControllerArgs),
		},
		{
			name: "kube-scheduler-arg", scope: serverOnly,
			usage: "Extra flag for the scheduler",
			value: passThrough(&t.Control.ExtraSchedulerAPIArgs),
		},
		{
			name:  "kubelet-arg",
			usage: "Extra flag for the kubelet",
			value: passThrough(&t.Node.AgentConfig.ExtraKubeletArgs),
		},
		{
			name:  "kube-proxy-arg",
			usage: "Extra flag for kube-proxy",
			value: passThrough(&t.Node.AgentConfig.ExtraKubeProxyArgs),
		},
	}
}
