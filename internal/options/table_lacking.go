package options

// Delete a row when its option arrives in one of the other tables.

const containerdOnly = "the embedded containerd is the only runtime"

func lackedByBoth() []lack {
	return []lack{
		{name: "log", alias: "l", instead: "redirect standard error, or read the journal"},
		{name: "alsologtostderr", isSwitch: true, instead: "logs always go to standard error"},
		{name: "node-internal-dns"},
		{name: "node-external-dns"},
		{name: "protect-kernel-defaults", isSwitch: true, instead: "use --kubelet-arg=protect-kernel-defaults=true"},
		{name: "selinux", env: "SELINUX", isSwitch: true},
		{name: "disable-selinux", isSwitch: true, instead: "leave it out, as containerd runs without SELinux support"},
		{name: "image-credential-provider-bin-dir", instead: "use --kubelet-arg=image-credential-provider-bin-dir=DIR"},
		{name: "image-credential-provider-config", instead: "use --kubelet-arg=image-credential-provider-config=FILE"},
		{name: "container-runtime-endpoint", instead: containerdOnly},
		{name: "image-service-endpoint", instead: containerdOnly},
		{name: "docker", isSwitch: true, instead: containerdOnly},
		{name: "nonroot-devices", isSwitch: true, instead: "set device_ownership_from_security_context in a containerd drop-in"},
		{name: "airgap-extra-registry"},
		{name: "no-flannel", isSwitch: true, instead: "use --flannel-backend=none on the server"},
		{name: "vpn-auth", env: "VPN_AUTH", instead: "join the VPN first and give its address as --node-ip"},
		{name: "vpn-auth-file", env: "VPN_AUTH_FILE", instead: "join the VPN first and give its address as --node-ip"},
		{name: "rootless", isSwitch: true},
		{name: "prefer-bundled-bin", isSwitch: true, instead: "the host supplies nft or iptables"},
		{name: "cluster-secret", env: "CLUSTER_SECRET", instead: "use --token"},
	}
}

func lackedByServers() []lack {
	return []lack{
		{name: "supervisor-port", instead: "the API and joining share --https-listen-port"},
		{name: "apiserver-port", instead: "the API and joining share --https-listen-port"},
		{name: "apiserver-bind-address", instead: "use --bind-address"},
		{name: "tls-san-security", isSwitch: true, onByDefault: true, instead: "list the API's names with --tls-san"},
		{name: "egress-selector-mode", instead: "leave it out, as kubelets and pods are always reached through their node's tunnel"},
		{name: "servicelb-namespace", instead: "leave it out, as load balancers have no pods"},
		{name: "write-kubeconfig-name", instead: "copy the kubeconfig and use kubectl config rename-context"},
		{name: "kine-tls", isSwitch: true, instead: "only root can reach the datastore's socket"},
		{name: "etcd-snapshot-compress", isSwitch: true, onByDefault: true, instead: "snapshots are always compressed"},
		{name: "etcd-snapshot-reconcile-interval", instead: "leave it out, as there are no ETCDSnapshotFile objects"},
		{name: "etcd-s3-config-secret", instead: "give the --etcd-s3 options, which a restore needs anyway"},
		{name: "kube-cloud-controller-manager-arg", alias: "kube-cloud-controller-arg", instead: "the built-in cloud controller has no settings"},
		{name: "no-deploy", instead: "use --disable"},
		{name: "disable-scheduler", isSwitch: true},
		{name: "disable-kube-proxy", isSwitch: true},
		{name: "disable-apiserver", isSwitch: true},
		{name: "disable-controller-manager", isSwitch: true},
		{name: "disable-etcd", isSwitch: true, instead: "each server is a member of embedded etcd; use --datastore-endpoint for an etcd elsewhere"},
		{name: "disable-agent", isSwitch: true, instead: "keep pods off the server with --node-taint"},
		{name: "embedded-registry", isSwitch: true},
		{name: "supervisor-metrics", isSwitch: true},
	}
}

func lackedByAgents() []lack {
	return []lack{
		{name: "disable-apiserver-lb", isSwitch: true},
	}
}
