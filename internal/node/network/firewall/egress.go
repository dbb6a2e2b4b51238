package firewall

import (
	"context"
	"log/slog"
	"net/netip"

	"knarr/internal/host"
)

// EgressTunnel is the device that carries pods' traffic to and from the holder of an egress
// address. Its own packets cross the pod network, and so are encrypted if that is.
const EgressTunnel = "knarr-egress"

func egressChain() chain { return chain{"mangle", "KNARR-EGRESS", "FORWARD"} }

// EgressRules are the rules for egress addresses. They are repaired while there are any.
type EgressRules struct{ rules *ruleSet }

// NewEgressRules changes nothing until Set is called.
func NewEgressRules(log *slog.Logger, filter host.PacketFilter) EgressRules {
	return EgressRules{&ruleSet{log: log, filter: filter, name: "egress", chains: []chain{egressChain()}}}
}

// Set replaces the rules, also those of an earlier run. nft is the table's body, and with none the rules are
// removed. iptables returns a FORWARD chain for one of the pod ranges.
func (e EgressRules) Set(ctx context.Context, nft string, pods []netip.Prefix, iptables func(netip.Prefix) []string) error {
	texts := ruleTexts{nft: nft}
	for _, one := range pods {
		texts.iptables = append(texts.iptables, filledChain{Family{Cluster: one}.iptables(), egressChain(), iptables(one)})
	}
	return e.rules.set(ctx, texts)
}

// CheckNFT says why the host could not load a table with this body.
func CheckNFT(ctx context.Context, body string) error {
	return checkTable(ctx, "inet knarr", body)
}
