package netcheck

import (
	"fmt"
	"slices"

	"knarr/internal/protocol/wire"
)

// pair is one direction between two nodes whose probes share a family.
type pair struct {
	from, to *node
	family   Family
}

func pairs(nodes []*node) []pair {
	var all []pair
	for _, family := range families() {
		for _, from := range nodes {
			for _, to := range nodes {
				if from != to && from.podIPs[family].IsValid() && to.podIPs[family].IsValid() {
					all = append(all, pair{from, to, family})
				}
			}
		}
	}
	return all
}

func (p pair) reverse() pair   { return pair{p.to, p.from, p.family} }
func (p pair) path() wire.Path { return p.from.results.Pods[p.to.podIPs[p.family]] }
func (p pair) dead() bool      { return !p.path().TCP && !p.path().UDP }

// arrived tells whether datagrams got there, whatever became of the answers.
func (p pair) arrived() bool { return p.to.heard[p.from.podIPs[p.family]] }

// hostAnswer is empty if the host was not asked.
func (p pair) hostAnswer() wire.Answer { return p.from.hosts[p.to.ends[p.family].host] }

func (p pair) tunnelWorks() bool { return p.from.hosts[p.to.ends[p.family].bridge] == wire.Replied }

func diagnose(nodes []*node, dns clusterDNS) *Report {
	report := &Report{Paths: []PathReport{}, Problems: []Problem{}}
	for _, n := range nodes {
		report.Nodes = append(report.Nodes, NodeReport{
			Name: n.name, Backend: n.backend, Probed: n.fault == nil, DNS: n.results.DNS,
		})
		report.blameNode(n, n.fault)
		report.blameNode(n, n.hostFault)
	}
	probed := usable(nodes)
	for _, p := range pairs(probed) {
		route := Route{p.from.name, p.to.name, p.family}
		report.Paths = append(report.Paths, PathReport{route, p.path()})
		report.blameRoute(route, p.explain())
	}
	for _, n := range probed {
		for _, family := range families() {
			has := func(other *node) bool { return other.podIPs[family].IsValid() }
			if !has(n) && slices.ContainsFunc(probed, has) {
				cause := fmt.Sprintf("pods get no %s address here, unlike on other nodes", family)
				const cure = "a Node's pod ranges never change: delete the Node and restart knarr on its host"
				report.blameNode(n, problem(missingFamily, cause, cure))
			}
		}
		report.blameNode(n, dns.explain(n.results))
	}
	return report
}

func (p pair) explain() *Problem {
	const filterCure = "look for forwarding rules on the hosts, or a cluster-wide network policy"
	switch path := p.path(); {
	case p.dead() && p.arrived() && p.reverse().dead() && !p.reverse().arrived():
		// Only the answers were lost, which the reverse pair explains.
		return nil
	case p.dead():
		return p.explainDead()
	case !path.TCP:
		return problem(protocolBlocked, "UDP passes between pods but TCP does not", filterCure)
	case !path.UDP:
		return problem(protocolBlocked, "TCP passes between pods but UDP does not", filterCure)
	case path.MTU < path.AssumedMTU:
		return problem(mtuBlackHole,
			fmt.Sprintf("MTU black hole: pods send packets of up to %d bytes, "+
				"but those over %d vanish without an ICMP error", path.AssumedMTU, path.MTU),
			fmt.Sprintf("repair the link between the hosts, "+
				"or lower the pods' MTU to %d (see --flannel-mtu) and re-create them", path.MTU))
	}
	return nil
}

func (p pair) explainDead() *Problem {
	if conflict := p.conflict(); conflict != nil {
		return conflict
	}
	there, back := p.hostAnswer(), p.reverse().hostAnswer()
	host := p.to.ends[p.family].host
	admit := "check that this is the right address, and the routes and firewalls on the way"
	if p.to.ports != "" {
		admit += ", which must admit " + p.to.ports
	}
	switch {
	case p.to.backend != "" && (p.tunnelWorks() || p.reverse().tunnelWorks()):
		return problem(forwardingDrops,
			"the hosts reach each other over the pod network, but one does not forward its pods' packets",
			"turn on IP forwarding, and accept the pod range in each firewall's forward chain; "+
				"Docker and ufw drop it by default")
	case there == wire.Silent && back == wire.Silent:
		return problem(hostsUnreachable,
			fmt.Sprintf("the hosts cannot reach each other at all: %s answers neither ping nor TCP", host), admit)
	case there == wire.Silent:
		return problem(hostsUnreachable,
			fmt.Sprintf("the host %s answers neither ping nor TCP, so it is probably behind NAT or a firewall", host),
			admit+"; behind NAT, see --node-external-ip and --flannel-external-ip")
	case p.to.ports != "":
		cause := fmt.Sprintf("%s is probably blocked: the %s tunnel carries nothing", p.to.ports, p.to.backend)
		if there != "" {
			cause += ", though the host answers"
		}
		cure := fmt.Sprintf("allow %s between the nodes, in the hosts' firewalls and any on the way", p.to.ports)
		if p.to.backend == "vxlan" {
			cure += "; if NAT changes the sender's address, give the servers that address in --flannel-allow-from"
		}
		return problem(tunnelBlocked, cause, cure)
	case p.to.backend == "host-gw":
		return problem(podsUnreachable, "the network between the hosts probably drops packets with pods' addresses",
			"host-gw needs one layer 2 network with no source address check: change that, or use --flannel-backend=vxlan")
	}
	return problem(podsUnreachable, "pods cannot reach each other, and flannel does not run their network",
		"check your network plugin, and the ports that it needs")
}

// conflict finds what keeps two nodes from forming a tunnel on any network.
func (p pair) conflict() *Problem {
	const restart = "give all servers the same flannel settings, and restart knarr on both nodes"
	differ := func(what, a, b string) *Problem {
		return problem(backendConflict,
			fmt.Sprintf("the nodes use different %s: %q and %q", what, min(a, b), max(a, b)), restart)
	}
	from, to := p.from.ends[p.family], p.to.ends[p.family]
	switch {
	case p.from.backend != p.to.backend:
		return differ("flannel backends", p.from.backend, p.to.backend)
	case p.from.ports != p.to.ports:
		return differ("tunnel ports", p.from.ports, p.to.ports)
	case from.data.VNI != to.data.VNI:
		return differ("vxlan VNIs", fmt.Sprint(from.data.VNI), fmt.Sprint(to.data.VNI))
	case from.host.IsValid() && from.host == to.host:
		return problem(backendConflict, fmt.Sprintf("both nodes give %s as their tunnel's address", to.host),
			"give each its own, with --node-ip or --node-external-ip")
	case from.data.VtepMAC != "" && from.data.VtepMAC == to.data.VtepMAC:
		return problem(backendConflict, fmt.Sprintf("both vxlan devices have the MAC address %s", to.data.VtepMAC),
			"delete the flannel device on one, and knarr makes it anew")
	case from.data.PublicKey != "" && from.data.PublicKey == to.data.PublicKey:
		return problem(backendConflict, "both nodes have the same WireGuard key, as on cloned hosts",
			"delete the Node whose host is gone, or delete agent/wireguard.key on one and restart knarr there")
	}
	return nil
}
