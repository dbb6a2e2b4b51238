// Package resolver gives pods a way to resolve outside names that uses the
// host's own DNS servers and no others.
package resolver

import (
	"net/netip"
	"path/filepath"
	"slices"
	"strings"

	"knarr/internal/base/atomicfile"
	"knarr/internal/base/textfile"
	"knarr/pkg/daemons/config"
)

const (
	hostFile     = "/etc/resolv.conf"
	resolvedFile = "/run/systemd/resolve/resolv.conf"
	maxFileBytes = 64 << 10
)

type resolvConf struct {
	servers []netip.Addr
	// otherLines are the search list and options.
	otherLines []string
}

func readResolvConf(path string) resolvConf {
	// A missing or unreadable file is an empty one, as it is for the C library.
	content, _ := textfile.Read(path, maxFileBytes)
	return parseResolvConf(string(content))
}

func parseResolvConf(content string) resolvConf {
	var conf resolvConf
	for line := range strings.Lines(content) {
		fields := strings.Fields(line)
		if len(fields) < 2 {
			continue
		}
		switch fields[0] {
		case "nameserver":
			if addr, err := netip.ParseAddr(fields[1]); err == nil {
				conf.servers = append(conf.servers, addr)
			}
		case "search", "domain", "options":
			conf.otherLines = append(conf.otherLines, strings.Join(fields, " "))
		}
	}
	return conf
}

func (c resolvConf) usableFromPods(node *config.Node) bool {
	for _, server := range c.servers {
		// Clouds put their resolver on an IPv4 link-local address, which pods reach.
		if routable := server.IsGlobalUnicast() || server.Is4() && server.IsLinkLocalUnicast(); !routable {
			return false
		}
	}
	// CoreDNS passes at once over a server that it has no route to.
	return slices.ContainsFunc(c.servers, func(server netip.Addr) bool { return podsReachFamilyOf(server, node) })
}

func podsReachFamilyOf(server netip.Addr, node *config.Node) bool {
	return slices.ContainsFunc(node.AgentConfig.ClusterCIDRs, func(pods netip.Prefix) bool {
		// No answer finds its way back to a private IPv6 range that is not masqueraded.
		hidden := pods.Addr().Is6() && pods.Addr().IsPrivate() && !node.NoFlannel && !node.Flannel.IPv6Masquerade
		return pods.Addr().Is4() == server.Unmap().Is4() && !hidden
	})
}

// Choose returns the resolver file for pods. Where the host's servers are out
// of a pod's reach, the file names a relay, which the caller must Serve.
func Choose(node *config.Node) (path string, relay netip.Addr, err error) {
	for _, path := range []string{hostFile, resolvedFile} {
		if readResolvConf(path).usableFromPods(node) {
			return path, netip.Addr{}, nil
		}
	}
	relay = netip.MustParseAddr(relayIPv4)
	if node.AgentConfig.NodeIP.Is6() {
		relay = netip.MustParseAddr(relayIPv6)
	}
	lines := append(readResolvConf(hostFile).otherLines, "nameserver "+relay.String(), "")
	path = filepath.Join(node.AgentDir(), "etc", "resolv.conf")
	return path, relay, atomicfile.Write(path, []byte(strings.Join(lines, "\n")), 0o644)
}
