package firewall

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"reflect"
	"sync"
	"time"

	"knarr/internal/atomicfile"
	"knarr/internal/datadir"
	"knarr/internal/host"
	"knarr/internal/node/nftwatch"
	"knarr/internal/retry"
)

const (
	nodePortTable = "inet knarr-node-ports"
	// nodePortMark names the packet filter that has rules for NodePorts, if one has.
	nodePortMark = datadir.RunDir + "/node-ports"
)

func nodePortChain() chain { return chain{"mangle", "KNARR-NODE-PORTS", "PREROUTING"} }

// RestrictedPort is a NodePort that only some clients may reach.
type RestrictedPort struct {
	// Protocol is tcp, udp or sctp.
	Protocol string
	Number   int
	From     []netip.Prefix
}

// NodePorts closes NodePorts to other clients than theirs, before kube-proxy's rules see a packet.
type NodePorts struct {
	log      *slog.Logger
	filter   host.PacketFilter
	families []Family

	mu    sync.Mutex
	ports []RestrictedPort
	// table and stopRepairs are set only while there are rules, and table only with nftables.
	table       *nftwatch.Table
	stopRepairs context.CancelFunc
}

// NewNodePorts covers the IP families of the Service ranges. It changes nothing until Set is called.
func NewNodePorts(log *slog.Logger, filter host.PacketFilter, services []netip.Prefix) *NodePorts {
	n := &NodePorts{log: log, filter: filter}
	for _, one := range services {
		n.families = append(n.families, Family{Cluster: one})
	}
	return n
}

// Set replaces the rules, also those of an earlier run, and repairs them until ctx ends.
func (n *NodePorts) Set(ctx context.Context, ports []RestrictedPort) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if len(ports) == 0 {
		if n.stopRepairs != nil {
			n.stopRepairs()
		}
		n.ports, n.table, n.stopRepairs = nil, nil, nil
		return RemoveNodePorts(ctx)
	}
	if reflect.DeepEqual(ports, n.ports) {
		return nil
	}
	if n.stopRepairs == nil {
		if err := n.start(ctx); err != nil {
			return err
		}
	}
	if err := n.write(ctx, ports); err != nil {
		return err
	}
	n.ports = ports
	return nil
}

func (n *NodePorts) start(ctx context.Context) error {
	if earlier, _ := os.ReadFile(nodePortMark); string(earlier) != string(n.filter) {
		if err := RemoveNodePorts(ctx); err != nil {
			return err
		}
	}
	if err := atomicfile.Write(nodePortMark, []byte(n.filter), 0o600); err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	var damaged <-chan struct{}
	var poll <-chan time.Time
	if n.filter == host.NFTables {
		table, err := nftwatch.Watch(ctx, nodePortTable)
		if err != nil {
			stop()
			return err
		}
		n.table, damaged = table, table.Damaged()
	} else {
		poll = time.Tick(pollInterval)
	}
	n.stopRepairs = stop
	go n.keep(ctx, damaged, poll)
	return nil
}

func (n *NodePorts) keep(ctx context.Context, damaged <-chan struct{}, poll <-chan time.Time) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-damaged:
		case <-poll:
		}
		// This fails only when ctx ends.
		_ = retry.Until(ctx, n.log, "the source ranges of NodePorts to be restored", func() error {
			n.mu.Lock()
			defer n.mu.Unlock()
			if ctx.Err() != nil || n.ports == nil {
				return nil
			}
			return n.write(ctx, n.ports)
		})
	}
}

func (n *NodePorts) write(ctx context.Context, ports []RestrictedPort) error {
	if n.table != nil {
		return n.table.Replace(ctx, nftNodePorts(n.families, ports))
	}
	var errs []error
	for _, family := range n.families {
		errs = append(errs, nodePortChain().ensure(ctx, family.iptables(), family.iptablesNodePorts(ports)))
	}
	return errors.Join(errs...)
}

// nftNodePorts drops only new connections to this host: the same number may be
// the port of a pod, or one that a client on the host has chosen.
func nftNodePorts(families []Family, ports []RestrictedPort) string {
	var rules []string
	for _, port := range ports {
		toPort := fmt.Sprintf("%s dport %d", port.Protocol, port.Number)
		for _, f := range families {
			for _, from := range f.own(port.From) {
				rules = append(rules, fmt.Sprintf("%s %s saddr %s accept", toPort, f.pick("ip", "ip6"), from))
			}
		}
		rules = append(rules, toPort+" ct state new fib daddr type local drop")
	}
	return nftChain("source-ranges", "filter hook prerouting priority dstnat - 10", rules)
}

func (f Family) iptablesNodePorts(ports []RestrictedPort) []string {
	var rules []string
	for _, port := range ports {
		toPort := fmt.Sprintf("-p %[1]s -m %[1]s --dport %d", port.Protocol, port.Number)
		for _, from := range f.own(port.From) {
			rules = append(rules, iptablesSource(from)+toPort+" -j RETURN")
		}
		rules = append(rules, toPort+" -m conntrack --ctstate NEW -m addrtype --dst-type LOCAL -j DROP")
	}
	return rules
}

// RemoveNodePorts deletes the rules that a NodePorts has written since the boot, if any.
func RemoveNodePorts(ctx context.Context) error {
	var err error
	switch earlier, _ := os.ReadFile(nodePortMark); host.PacketFilter(earlier) {
	case host.NFTables:
		err = nftwatch.Remove(ctx, nodePortTable)
	case host.IPTables:
		err = errors.Join(nodePortChain().remove(ctx, "iptables"), nodePortChain().remove(ctx, "ip6tables"))
	default:
		return nil
	}
	if err != nil {
		return err
	}
	return os.Remove(nodePortMark)
}
