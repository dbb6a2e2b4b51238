package launch

import (
	"cmp"
	"net/url"
	"slices"
	"strings"

	"knarr/internal/base/args"
	"knarr/internal/store/datastore"
)

// childEnvironment leaves out knarr's own variables, which may hold tokens and
// would be inherited by every shim, and systemd's notification socket, through
// which upstream would declare the whole service ready. Where a proxy is set,
// it exempts the direct hosts.
func childEnvironment(own, direct []string) []string {
	values := map[string]string{}
	var kept []string
	for _, variable := range own {
		name, value, _ := strings.Cut(variable, "=")
		values[name] = value
		if !slices.ContainsFunc([]string{"KNARR_", "K3S_", "NOTIFY_SOCKET", "WATCHDOG_"},
			func(prefix string) bool { return strings.HasPrefix(name, prefix) }) {
			kept = append(kept, variable)
		}
	}
	if cmp.Or(values["HTTPS_PROXY"], values["https_proxy"], values["HTTP_PROXY"], values["http_proxy"]) == "" {
		return kept
	}
	if given := cmp.Or(values["NO_PROXY"], values["no_proxy"]); given != "" {
		direct = append([]string{given}, direct...)
	}
	// Of two values for one name, the child gets the last.
	return append(kept, "NO_PROXY="+strings.Join(direct, ","), "no_proxy="+strings.Join(direct, ","))
}

// clusterHosts lists what is inside the cluster, in NO_PROXY's syntax.
func (s *Spec) clusterHosts() []string {
	agent := s.Node.AgentConfig
	hosts := slices.Concat([]string{".svc", "." + agent.ClusterDomain},
		args.Strings(agent.ClusterCIDRs), args.Strings(agent.ServiceCIDRs), args.Strings(agent.NodeIPs))
	addresses := []string{s.Node.ServerAddress}
	if datastore.KindOf(&s.Control) == datastore.ExternalEtcd {
		addresses = append(addresses, datastore.AddressOf(&s.Control).URLs...)
	}
	for _, address := range addresses {
		if server, err := url.Parse(address); err == nil {
			hosts = append(hosts, server.Hostname())
		}
	}
	return hosts
}

// ownProxy lets CONTAINERD_HTTPS_PROXY and the like apply to image pulls alone.
func ownProxy(environment []string, childName string) []string {
	for _, variable := range environment {
		plain, prefixed := strings.CutPrefix(variable, "CONTAINERD_")
		name, _, _ := strings.Cut(plain, "=")
		if prefixed && childName == ContainerdChild && strings.HasSuffix(name, "_PROXY") {
			environment = append(environment, plain)
		}
	}
	if childName == EtcdChild {
		// It talks only to other servers.
		return append(environment, "NO_PROXY=*")
	}
	return environment
}
