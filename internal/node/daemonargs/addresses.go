package daemonargs

import (
	"net/netip"
	"slices"
	"strings"

	"knarr/internal/base/args"
	"knarr/pkg/daemons/config"
)

const nodePortAddressesFlag = "nodeport-addresses"

// nodePortAddresses leaves out loopback, where knarr answers and kube-proxy would log an error.
func nodePortAddresses(agent *config.Agent) string {
	if len(agent.ServiceAddresses) == 0 {
		return "all"
	}
	words := []string{"primary"}
	for _, one := range rangesOf(agent.ServiceAddresses) {
		if !one.Addr().IsLoopback() {
			words = append(words, one.String())
		}
	}
	return strings.Join(words, ",")
}

// ServiceAddresses returns the ranges of the host's addresses on which Services
// answer, besides the node's own. kube-proxy's arguments and file narrow them too.
func ServiceAddresses(agent *config.Agent) []netip.Prefix {
	if inFile := readProxyFile(agent).NodePortAddresses; len(inFile) > 0 {
		return rangesOf(inFile)
	}
	chosen := "all"
	if len(agent.ServiceAddresses) > 0 {
		chosen = strings.Join(agent.ServiceAddresses, ",")
	}
	var words []string
	for _, argument := range args.Merge(args.Defaults{nodePortAddressesFlag: chosen}, agent.ExtraKubeProxyArgs) {
		if value, found := strings.CutPrefix(argument, "--"+nodePortAddressesFlag+"="); found {
			words = append(words, strings.Split(value, ",")...)
		}
	}
	return rangesOf(words)
}

// rangesOf takes ranges and kube-proxy's keywords. The node's own addresses, "primary", need no range.
func rangesOf(words []string) (ranges []netip.Prefix) {
	keywords := map[string][]string{"all": {"0.0.0.0/0", "::/0"}, "localhost": {"127.0.0.0/8", "::1/128"}}
	for _, word := range words {
		for _, text := range slices.Concat(keywords[word], []string{word}) {
			if one, err := netip.ParsePrefix(text); err == nil {
				ranges = append(ranges, one.Masked())
			}
		}
	}
	return ranges
}
