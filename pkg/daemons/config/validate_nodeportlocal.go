package config

import (
	"fmt"
	"strconv"
	"strings"
)

// maxNodePortLocalPorts is far above what the pods of one node need. Each port in use costs a socket and some rules.
const maxNodePortLocalPorts = 5000

// PortRange includes both of its ends.
type PortRange struct{ First, Last int }

// ParsePortRange reads FIRST-LAST, as the options store it. Other text gives a range without any port.
func ParsePortRange(text string) PortRange {
	left, right, _ := strings.Cut(text, "-")
	first, leftErr := strconv.Atoi(left)
	last, rightErr := strconv.Atoi(right)
	if leftErr != nil || rightErr != nil {
		return PortRange{1, 0}
	}
	return PortRange{first, last}
}

// Size counts the ports.
func (r PortRange) Size() int { return max(r.Last-r.First+1, 0) }

// Contains reports whether the port is one of them.
func (r PortRange) Contains(port int) bool { return r.First <= port && port <= r.Last }

func (r PortRange) overlaps(other PortRange) bool {
	return max(r.First, other.First) <= min(r.Last, other.Last)
}

func (r PortRange) String() string { return fmt.Sprintf("%d-%d", r.First, r.Last) }

func (v validator) nodePortLocal(c *Control, node *Node) {
	const option, cure = "node-port-local-range", "choose another, such as 61000-62000"
	if c.Features.NodePortLocalRange == "" {
		return
	}
	ports := ParsePortRange(c.Features.NodePortLocalRange)
	if nodePorts := ParsePortRange(c.ServiceNodePortRange); ports.overlaps(nodePorts) {
		v.report(fmt.Sprintf("%s %s overlaps service-node-port-range %s: %s", option, ports, nodePorts, cure),
			option, "service-node-port-range")
	}
	// A pod could get one of these before the program that needs it has started.
	for _, own := range []struct {
		whose string
		ports PortRange
	}{
		{"the host's own services", PortRange{1, 1023}},
		{"etcd", PortRange{2379, 2381}},
		{"the API", PortRange{c.HTTPSPort, c.HTTPSPort}},
		{"the tunnels between nodes", PortRange{8472, 8474}},
		{"Kubernetes' daemons", PortRange{10248, 10259}},
		{"wireguard", PortRange{51820, 51821}},
	} {
		if ports.overlaps(own.ports) {
			v.report(fmt.Sprintf("%s %s includes ports of %s (%s): %s", option, ports, own.whose, own.ports, cure), option)
			break
		}
	}
	if ports.Size() > maxNodePortLocalPorts {
		v.report(fmt.Sprintf("%s %s has more than %d ports: each node has the whole range, so a smaller one will do",
			option, ports, maxNodePortLocalPorts), option)
	}
	v.exclude(option, true, "the host does not forward these ports to a rootless node",
		isSet{"rootless": node.AgentConfig.Rootless && !c.DisableAgent})
}
