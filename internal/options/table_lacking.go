package options

// Delete a row when its option arrives in one of the other tables.

const (
	sqliteOnly     = "the datastore is SQLite, on one server"
	containerdOnly = "the embedded containerd is the only runtime"
)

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
		{name: "enable-pprof", isSwitch: true},
		{name: "prefer-bundled-bin", isSwitch: true, instead: "the host supplies nft or iptables"},
		{name: "cluster-secret", env: "CLUSTER_SECRET", instead: "use --token"},
	}
}

func lackedByServers() []lack {
	return []lack{
		{name: "server", alias: "s", env: "URL", instead: "a cluster has one server, so join this host with knarr agent"},
		{name: "supervisor-port", instead: "the API and joining share --https-listen-port"},
		{name: "apiserver-port", instead: "the API and joining share --https-listen-port"},
		{name: "apiserver-bind-address", instead: "use --bind-address"},
		{name: "tls-san-security", isSwitch: true, onByDefault: true, instead: "list the API's names with --tls-san"},
		{name: "egress-selector-mode", instead: "leave it out, as kubelets and pods are always reached through their node's tunnel"},
		{name: "servicelb-namespace", instead: "leave it out, as load balancers have no pods"},
		{name: "write-kubeconfig-name", instead: "copy the kubeconfig and use kubectl config rename-context"},
		{name: "cluster-init", env: "CLUSTER_INIT", isSwitch: true, instead: sqliteOnly},
		{name: "cluster-reset", env: "CLUSTER_RESET", isSwitch: true, instead: sqliteOnly},
		{name: "cluster-reset-restore-path", instead: sqliteOnly},
		{name: "datastore-endpoint", env: "DATASTORE_ENDPOINT", instead: sqliteOnly},
		{name: "datastore-cafile", env: "DATASTORE_CAFILE", instead: sqliteOnly},
		{name: "datastore-certfile", env: "DATASTORE_CERTFILE", instead: sqliteOnly},
		{name: "datastore-keyfile", env: "DATASTORE_KEYFILE", instead: sqliteOnly},
		{name: "kine-tls", isSwitch: true, instead: "only root can reach the datastore's socket"},
		{name: "etcd-arg", instead: sqliteOnly},
		{name: "etcd-expose-metrics", isSwitch: true, instead: sqliteOnly},
		{name: "etcd-disable-snapshots", isSwitch: true, instead: sqliteOnly},
		{name: "etcd-snapshot-compress", isSwitch: true, instead: sqliteOnly},
		{name: "etcd-snapshot-name", instead: sqliteOnly},
		{name: "etcd-snapshot-schedule-cron", instead: sqliteOnly},
		{name: "etcd-snapshot-retention", instead: sqliteOnly},
		{name: "etcd-snapshot-dir", instead: sqliteOnly},
		{name: "etcd-snapshot-reconcile-interval", instead: sqliteOnly},
		{name: "etcd-s3", isSwitch: true, instead: sqliteOnly},
		{name: "etcd-s3-endpoint", instead: sqliteOnly},
		{name: "etcd-s3-region", instead: sqliteOnly},
		{name: "etcd-s3-access-key", instead: sqliteOnly},
		{name: "etcd-s3-secret-key", instead: sqliteOnly},
		{name: "etcd-s3-session-token", instead: sqliteOnly},
		{name: "etcd-s3-bucket", instead: sqliteOnly},
		{name: "etcd-s3-folder", instead: sqliteOnly},
		{name: "etcd-s3-bucket-lookup-type", instead: sqliteOnly},
		{name: "etcd-s3-endpoint-ca", instead: sqliteOnly},
		{name: "etcd-s3-skip-ssl-verify", isSwitch: true, instead: sqliteOnly},
		{name: "etcd-s3-insecure", isSwitch: true, instead: sqliteOnly},
		{name: "etcd-s3-proxy", instead: sqliteOnly},
		{name: "etcd-s3-timeout", instead: sqliteOnly},
		{name: "etcd-s3-retention", instead: sqliteOnly},
		{name: "etcd-s3-config-secret", instead: sqliteOnly},
		{name: "kube-cloud-controller-manager-arg", alias: "kube-cloud-controller-arg", instead: "the built-in cloud controller has no settings"},
		{name: "no-deploy", instead: "use --disable"},
		{name: "disable-scheduler", isSwitch: true},
		{name: "disable-kube-proxy", isSwitch: true},
		{name: "disable-apiserver", isSwitch: true},
		{name: "disable-controller-manager", isSwitch: true},
		{name: "disable-etcd", isSwitch: true, instead: sqliteOnly},
		{name: "disable-agent", isSwitch: true, instead: "keep pods off the server with --node-taint"},
		{name: "secrets-encryption", isSwitch: true, instead: "use --kube-apiserver-arg=encryption-provider-config=FILE"},
		{name: "secrets-encryption-provider", instead: "use --kube-apiserver-arg=encryption-provider-config=FILE"},
		{name: "embedded-registry", isSwitch: true},
		{name: "supervisor-metrics", isSwitch: true},
	}
}

func lackedByAgents() []lack {
	return []lack{
		{name: "disable-apiserver-lb", isSwitch: true},
	}
}
