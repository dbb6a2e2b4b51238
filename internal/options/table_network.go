package options

import (
	"net/netip"
	"strings"
)

func networkOptions(t *target) table {
	return table{
		{
			name: "bind-address", defaultText: "every address",
			usage: "Address that the API and the kubelet listen on",
			value: one(listenAddress(), &t.Control.BindAddress, &t.Node.AgentConfig.ListenAddress),
		},
		{
			name: "cluster-cidr", scope: serverOnly, clusterWide: true,
			usage: "Address range for pods, one for each IP family",
			value: list(cidr(), &t.Control.ClusterIPRanges),
		},
		{
			name: "service-cidr", scope: serverOnly, clusterWide: true,
			usage: "Address range for Services, one for each IP family",
			value: list(cidr(), &t.Control.ServiceIPRanges),
		},
		{
			name: "cluster-dns", scope: serverOnly, clusterWide: true, defaultText: "address 10 of each Service range",
			usage: "Address of the DNS Service, one for each IP family",
			value: list(hostAddress(), &t.Control.ClusterDNSs),
		},
		{
			name: "cluster-domain", scope: serverOnly, clusterWide: true,
			usage: "DNS suffix of the cluster",
			value: one(domainName("DOMAIN", maxDNSName), &t.Control.ClusterDomain),
		},
		{
			name: "service-node-port-range", scope: serverOnly, clusterWide: true,
			usage: "Ports for NodePort Services",
			value: one(portRange(), &t.Control.ServiceNodePortRange),
		},
		{
			name: "service-addresses", defaultText: "every address",
			usage: "Addresses of this host on which NodePorts and load balancers answer, besides the node's own: " +
				"a range, localhost, or primary for no others",
			value: list(textKind("CIDR", parseServiceAddress), &t.Node.AgentConfig.ServiceAddresses),
		},
	}
}

func parseServiceAddress(text string) (string, error) {
	word := strings.ToLower(text)
	if word == "localhost" || word == "primary" {
		return word, nil
	}
	if addr, err := netip.ParseAddr(text); err == nil && addr.IsLoopback() {
		return "localhost", nil
	}
	prefix, err := sourceRange().parse(text)
	if err != nil {
		return "", isNot(text, "localhost, primary, an address, or a range such as 100.64.0.0/10")
	}
	return prefix.String(), nil
}
