package options

import "errors"

const notAvailable = "not available in this version of knarr"

// An unsupportedOption is a k3s option that knarr refuses by name, so that nobody runs
// a cluster believing that it took effect. Delete its row once it is implemented.
type unsupportedOption struct {
	name, alias, env string
	// isSwitch marks a boolean. It passes if it says what knarr does, which is false
	// unless onByDefault.
	isSwitch, onByDefault bool
	// instead is the way to the same result, if there is one.
	instead string
}

func unsupportedOptions() table {
	var all table
	byScope := [...][]unsupportedOption{
		bothRoles: unsupportedOnBothRoles(), serverOnly: unsupportedOnServers(), agentOnly: unsupportedOnAgents(),
	}
	for only, rows := range byScope {
		for _, row := range rows {
			opt := &option{
				name: row.name, env: row.env, scope: scope(only), usage: row.instead,
				unsupported: true, value: row.binding(),
			}
			if row.alias != "" {
				opt.aliases = []string{row.alias}
			}
			all = append(all, opt)
		}
	}
	return all
}

func (u unsupportedOption) binding() binding {
	message := notAvailable
	if u.instead != "" {
		message += "; " + u.instead
	}
	b := binding{get: func() []string { return nil }, set: func(text string) error {
		if on, err := boolean().parse(text); u.isSwitch && err == nil && on == u.onByDefault {
			return nil
		}
		return errors.New(message)
	}}
	if u.isSwitch {
		b.shape = switchValue
	}
	return b
}

func unsupportedOnBothRoles() []unsupportedOption {
	return []unsupportedOption{
		{name: "log", alias: "l", instead: "redirect standard error, or read the journal"},
		{name: "alsologtostderr", isSwitch: true, instead: "logs always go to standard error"},
		{name: "node-internal-dns"},
		{name: "node-external-dns"},
		{name: "disable-selinux", isSwitch: true, instead: "leave out --selinux"},
		{
			name: "nonroot-devices", isSwitch: true,
			instead: "set device_ownership_from_security_context in a containerd drop-in",
		},
		{name: "airgap-extra-registry"},
		{name: "no-flannel", isSwitch: true, instead: "use --flannel-backend=none on the server"},
		{name: "vpn-auth", env: "VPN_AUTH", instead: "join the VPN first and give its address as --node-ip"},
		{name: "vpn-auth-file", env: "VPN_AUTH_FILE", instead: "join the VPN first and give its address as --node-ip"},
		{name: "prefer-bundled-bin", isSwitch: true, instead: "the host supplies nft or iptables"},
		{name: "cluster-secret", env: "CLUSTER_SECRET", instead: "use --token"},
	}
}

func unsupportedOnServers() []unsupportedOption {
	return []unsupportedOption{
		{name: "supervisor-port", instead: "the API and joining share --https-listen-port"},
		{name: "apiserver-port", instead: "the API and joining share --https-listen-port"},
		{name: "apiserver-bind-address", instead: "use --bind-address"},
		{name: "tls-san-security", isSwitch: true, onByDefault: true, instead: "list the API's names with --tls-san"},
		{
			name:    "egress-selector-mode",
			instead: "leave it out, as kubelets and pods are always reached through their node's tunnel",
		},
		{name: "servicelb-namespace", instead: "leave it out, as load balancers have no pods"},
		{name: "write-kubeconfig-name", instead: "copy the kubeconfig and use kubectl config rename-context"},
		{name: "kine-tls", isSwitch: true, instead: "only root can reach the datastore's socket"},
		{name: "etcd-snapshot-compress", isSwitch: true, onByDefault: true, instead: "snapshots are always compressed"},
		{name: "etcd-snapshot-reconcile-interval", instead: "leave it out, as there are no ETCDSnapshotFile objects"},
		{name: "etcd-s3-config-secret", instead: "give the --etcd-s3 options, which a restore needs anyway"},
		{name: "no-deploy", instead: "use --disable"},
		{name: "disable-apiserver", isSwitch: true},
		{name: "disable-controller-manager", isSwitch: true},
		{
			name: "disable-etcd", isSwitch: true,
			instead: "each server is a member of embedded etcd; use --datastore-endpoint for an etcd elsewhere",
		},
		{name: "embedded-registry", isSwitch: true},
		{
			name: "supervisor-metrics", isSwitch: true, onByDefault: true,
			instead: "knarr's metrics are always among the API's and the kubelet's",
		},
	}
}

func unsupportedOnAgents() []unsupportedOption {
	return []unsupportedOption{
		{name: "disable-apiserver-lb", isSwitch: true},
	}
}
