package firewall

import (
	"fmt"
	"net/netip"

	"knarr/internal/host"
)

// Family is the pod network in one IP family.
type Family struct {
	// Cluster holds all pods, and Local this node's.
	Cluster, Local netip.Prefix
	// Masquerade hides pods behind the node on their way out, unless the destination is in Except.
	Masquerade bool
	Except     []netip.Prefix
	// Nodes are masqueraded to in any case: they would answer a pod's own
	// address through the tunnel, from an address that does not belong there.
	Nodes  []netip.Addr
	Tunnel Tunnel
	// EncryptedBy names the only device that may carry packets to other nodes' pods.
	EncryptedBy string
	// IPSec means that only the kernel's IPsec may carry them.
	IPSec bool
}

// natRule matches the prefixes that are set. Unless it masquerades, it exempts.
type natRule struct {
	from, notFrom, to netip.Prefix
	masquerade        bool
}

func (f Family) natRules() []natRule {
	rules := []natRule{{to: f.Local}}
	switch {
	case f.EncryptedBy != "":
		// The other end takes only this node's pod range from the tunnel.
		rules = append(rules, natRule{notFrom: f.Local, to: f.Cluster, masquerade: true})
	case f.Masquerade && !f.IPSec:
		// The answer has to come back through this node.
		rules = append(rules, natRule{notFrom: f.Cluster, to: f.Cluster, masquerade: true})
	}
	multicast := netip.MustParsePrefix(f.pick("224.0.0.0/4", "ff00::/8"))
	rules = append(rules, natRule{to: f.Cluster}, natRule{to: multicast})
	except := f.inFamily(f.Except)
	if !f.Masquerade || len(except) > 0 {
		for _, node := range f.Nodes {
			rules = append(rules, natRule{from: f.Cluster, to: host.SingleIP(node), masquerade: true})
		}
	}
	if !f.Masquerade {
		return rules
	}
	for _, kept := range except {
		rules = append(rules, natRule{to: kept})
	}
	return append(rules, natRule{from: f.Cluster, masquerade: true})
}

func (f Family) pick(ipv4, ipv6 string) string {
	if f.Cluster.Addr().Is4() {
		return ipv4
	}
	return ipv6
}

// render writes the rule in one packet filter's syntax.
func (r natRule) render(from, notFrom, to, masquerade, exempt string) string {
	var text string
	formats := []string{from, notFrom, to}
	for i, prefix := range []netip.Prefix{r.from, r.notFrom, r.to} {
		if prefix.IsValid() {
			text += fmt.Sprintf(formats[i], prefix.Masked())
		}
	}
	if r.masquerade {
		return text + masquerade
	}
	return text + exempt
}
