package compose

import (
	"maps"
	"net/netip"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/compose-spec/compose-go/v2/types"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
)

// applyPodSettings carries over what Docker sets for a container, and Kubernetes only for a whole pod.
func (t *translation) applyPodSettings(p *pod) {
	p.spec.SecurityContext = &corev1.PodSecurityContext{}
	p.spec.NodeSelector = map[string]string{}
	t.requireAgreement(p)
	var grace int32
	for _, s := range p.members {
		t.applyNamespaces(p, s)
		t.applyHostname(p, s)
		t.applyResolver(p, s)
		t.applyKernelSettings(p, s)
		t.annotate(p.annotations, s.entry, "labels", s.Labels)
		t.annotate(p.annotations, s.entry, "annotations", s.Annotations)
		grace = max(grace, seconds(s.StopGracePeriod, 10*time.Second))
		if s.Runtime != "" && s.Runtime != "runc" {
			p.spec.RuntimeClassName = &s.Runtime
		}
		if s.Platform != "" {
			architecture, _, _ := strings.Cut(strings.TrimPrefix(s.Platform, "linux/"), "/")
			aliases := strings.NewReplacer("x86_64", "amd64", "aarch64", "arm64")
			p.spec.NodeSelector[corev1.LabelArchStable] = aliases.Replace(architecture)
		}
		if s.Platform == "linux" {
			delete(p.spec.NodeSelector, corev1.LabelArchStable)
		}
	}
	p.spec.TerminationGracePeriodSeconds = new(int64(grace))
}

// requireAgreement keeps one member of a pod from changing another, or giving it rights.
func (t *translation) requireAgreement(p *pod) {
	ofAll := []string{"pid", "ipc", "init", "group_add", "runtime", "network_mode"}
	for _, key := range append([]string{"hostname", "dns", "dns_search", "dns_opt", "sysctls", "platform"}, ofAll...) {
		var first *service
		for _, s := range p.members {
			joins := key == "network_mode" && strings.HasPrefix(s.NetworkMode, types.ServicePrefix)
			switch {
			case joins, s.entry.fields[key] == nil && !slices.Contains(ofAll, key):
			case first == nil:
				first = s
			case !reflect.DeepEqual(s.entry.fields[key], first.entry.fields[key]):
				t.fail(s.entry, key, "it shares a pod with %s, so both need the same value", first.Name)
			}
		}
	}
}

func (t *translation) applyNamespaces(p *pod, s *service) {
	switch mode := s.NetworkMode; {
	case mode != "" && s.entry.fields["networks"] != nil:
		t.fail(s.entry, "network_mode", "a service cannot have both this and networks: remove one")
	case mode == "host":
		p.spec.HostNetwork, p.usesHost = true, true
		p.spec.DNSPolicy = corev1.DNSClusterFirstWithHostNet
	case mode != "" && mode != "bridge" && mode != "none" && !strings.HasPrefix(mode, types.ServicePrefix):
		t.fail(s.entry, "network_mode", "it must be host, bridge, none or service:NAME")
	}
	if s.Pid != "" && s.Pid != "host" {
		t.fail(s.entry, "pid", "only host carries over")
	}
	if !slices.Contains([]string{"", "host", "private", "shareable"}, s.Ipc) {
		t.fail(s.entry, "ipc", "only host, private and shareable carry over")
	}
	p.spec.HostPID, p.spec.HostIPC = s.Pid == "host", s.Ipc == "host"
	p.usesHost = p.usesHost || p.spec.HostPID || p.spec.HostIPC
	if s.Init != nil && *s.Init && !p.spec.HostPID {
		// The pause container then is process 1, and reaps orphans.
		p.spec.ShareProcessNamespace = new(true)
	}
}

func (t *translation) applyHostname(p *pod, s *service) {
	name := strings.ToLower(s.Hostname)
	switch {
	case name == "":
	case p.spec.HostNetwork:
		t.fail(s.entry, "hostname", "a pod in the host's network has the host's name: remove it")
	case len(validation.IsDNS1123Label(name)) == 0:
		p.spec.Hostname = name
	case len(validation.IsDNS1123Subdomain(name)) == 0 && len(name) <= 64:
		p.spec.HostnameOverride = &name
	default:
		t.fail(s.entry, "hostname", "Kubernetes allows only 64 letters, digits, hyphens and dots: change or remove it")
	}
}

func (t *translation) applyResolver(p *pod, s *service) {
	for _, name := range slices.Sorted(maps.Keys(s.ExtraHosts)) {
		for _, address := range s.ExtraHosts[name] {
			_, err := netip.ParseAddr(address)
			if err != nil || len(validation.IsDNS1123Subdomain(strings.ToLower(name))) > 0 {
				t.fail(s.entry, "extra_hosts", "each entry needs a DNS name and an IP address: "+
					"for host-gateway, write the host's own address")
			}
			p.addHostAlias(address, strings.ToLower(name))
		}
	}
	if len(s.DNS)+len(s.DNSSearch)+len(s.DNSOpts) == 0 {
		return
	}
	if p.spec.DNSConfig == nil {
		p.spec.DNSConfig = &corev1.PodDNSConfig{}
	}
	resolver := p.spec.DNSConfig
	if len(s.DNS) > 0 {
		if len(t.pods) > 1 && !p.spec.HostNetwork {
			t.fail(s.entry, "dns", "with its own name servers the service would not find the others: remove it")
		}
		p.spec.DNSPolicy, resolver.Nameservers = corev1.DNSNone, s.DNS
	}
	if len(s.DNSSearch) > 0 {
		resolver.Searches = s.DNSSearch
	}
	for _, option := range s.DNSOpts {
		name, value, hasValue := strings.Cut(option, ":")
		resolver.Options = append(resolver.Options, corev1.PodDNSConfigOption{Name: name})
		if hasValue {
			resolver.Options[len(resolver.Options)-1].Value = &value
		}
	}
}

// addHostAlias keeps one entry for each address, which is the list's key.
func (p *pod) addHostAlias(address, name string) {
	aliases := p.spec.HostAliases
	i := slices.IndexFunc(aliases, func(a corev1.HostAlias) bool { return a.IP == address })
	if i < 0 {
		p.spec.HostAliases = append(aliases, corev1.HostAlias{IP: address, Hostnames: []string{name}})
	} else if !slices.Contains(aliases[i].Hostnames, name) {
		aliases[i].Hostnames = append(aliases[i].Hostnames, name)
	}
}

// isSafeSysctl has the kubelet's own list. It would reject a pod with any other, over and over.
func isSafeSysctl(name string) bool {
	return name == "kernel.shm_rmid_forced" || strings.HasPrefix(name, "net.ipv4.") && slices.Contains([]string{
		"ip_local_port_range", "ip_local_reserved_ports", "ip_unprivileged_port_start", "ping_group_range",
		"tcp_fin_timeout", "tcp_keepalive_intvl", "tcp_keepalive_probes", "tcp_keepalive_time", "tcp_notsent_lowat",
		"tcp_rmem", "tcp_slow_start_after_idle", "tcp_syncookies", "tcp_wmem",
	}, strings.TrimPrefix(name, "net.ipv4."))
}

func (t *translation) applyKernelSettings(p *pod, s *service) {
	security := p.spec.SecurityContext
	for _, name := range slices.Sorted(maps.Keys(s.Sysctls)) {
		if !isSafeSysctl(name) {
			t.fail(s.entry, "sysctls", "the kubelet refuses %s: remove it, or set it in a patch and give the node "+
				"--kubelet-arg allowed-unsafe-sysctls=%[1]s", name)
		}
		if sysctl := (corev1.Sysctl{Name: name, Value: s.Sysctls[name]}); !slices.Contains(security.Sysctls, sysctl) {
			security.Sysctls = append(security.Sysctls, sysctl)
		}
	}
	security.SupplementalGroups = nil
	for _, group := range s.GroupAdd {
		id, valid := numericID(group)
		if !valid {
			t.fail(s.entry, "group_add", "Kubernetes cannot look up a name in the image: write the group's number")
		}
		security.SupplementalGroups = append(security.SupplementalGroups, id)
	}
}

func numericID(name string) (id int64, valid bool) {
	number, err := strconv.ParseUint(name, 10, 31)
	return int64(number), err == nil || name == "root"
}

// annotate keeps Docker's labels as annotations, whose values may be any text.
func (t *translation) annotate(annotations map[string]string, e *entry, path string, labels map[string]string) {
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		switch {
		case strings.HasPrefix(key, "traefik."):
			t.note("Traefik does not read labels here, so those that start with traefik. are left out: write an Ingress")
		case len(validation.IsQualifiedName(strings.ToLower(key))) > 0:
			t.fail(e, path, "%.80q cannot be an annotation's name, which has at most 63 letters, digits, dots, "+
				"hyphens and underscores: rename or remove it", key)
		default:
			annotations[key] = labels[key]
		}
	}
}
