package firewall

import (
	"context"
	"log/slog"

	"knarr/internal/host"
)

const (
	// MulticastPort is the port of the pod bridge through which pods' multicast leaves the node.
	MulticastPort = "knarr-mcast-br"
	// MulticastMark is the whole mark of a relayed multicast packet. It has none of the bits
	// that Kubernetes, the CNI plugins or egress addresses use.
	MulticastMark = 0x6b6e0000
)

// MulticastRules are the rules that relay multicast. They are repaired while there are any.
type MulticastRules struct{ rules *ruleSet }

// NewMulticastRules changes nothing until Set is called. Only a table of the family ip can copy IPv4 packets.
func NewMulticastRules(log *slog.Logger) MulticastRules {
	return MulticastRules{&ruleSet{log: log, filter: host.NFTables, name: "multicast", family: "ip"}}
}

// Set replaces the table's body, also that of an earlier run. With none, the table is removed.
func (m MulticastRules) Set(ctx context.Context, body string) error {
	return m.rules.set(ctx, ruleTexts{nft: body})
}

// Check says why the host could not load this body.
func (m MulticastRules) Check(ctx context.Context, body string) error {
	return checkTable(ctx, m.rules.tableName(), body)
}
