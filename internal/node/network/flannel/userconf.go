package flannel

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"

	"knarr/internal/base/args"
	"knarr/pkg/daemons/config"
)

// shortestIPSecKey is flannel's minimum.
const shortestIPSecKey = 96

func backendKeys(backend string) []string {
	return map[string][]string{
		vxlan:     {"Type", "MTU", "VNI", "Port", "GBP", "Learning", "DirectRouting"},
		hostGW:    {"Type"},
		wireguard: {"Type", "MTU", "ListenPort", "ListenPortV6", "PersistentKeepaliveInterval", "Mode", "PSK"},
		ipsec:     {"Type", "PSK", "UDPEncap", "ESPProposal"},
	}[backend]
}

// readNetConf lays the user's net-conf.json over the generated one.
func readNetConf(node *config.Node) (conf netConf, warnings []string, err error) {
	file, err := readJSONFile("flannel-conf", node.FlannelConf)
	if err != nil {
		return conf, nil, err
	}
	var top object
	var nested struct{ Backend object }
	var named struct{ Backend struct{ Type string } }
	if err := cmp.Or(decodeFile(file, &top), decodeFile(file, &nested), decodeFile(file, &named)); err != nil {
		return conf, nil, err
	}
	backend := cmp.Or(strings.ToLower(strings.TrimSpace(named.Backend.Type)), node.FlannelBackend)
	if backendKeys(backend) == nil {
		return conf, nil, file.errorAbout("Type",
			fmt.Sprintf("there is no backend %q: use vxlan, host-gw, wireguard or ipsec", backend))
	}
	// flannel's own files may have these, which it too leaves unused under Kubernetes.
	unused := []string{
		"EnableNFTables", "SubnetLen", "SubnetMin", "SubnetMax", "IPv6SubnetLen", "IPv6SubnetMin", "IPv6SubnetMax",
	}
	for _, key := range slices.Sorted(maps.Keys(top)) {
		if isAmong(key, unused) {
			warnings = append(warnings, file.errorAbout(key, key+" has no effect in knarr: remove it").Error())
			delete(top, key)
		}
	}
	err = cmp.Or(
		checkKeys(file, top, "the file", []string{"EnableIPv4", "EnableIPv6", "Network", "IPv6Network", "Backend"}),
		checkKeys(file, nested.Backend, "the "+backend+" backend", backendKeys(backend)),
		checkRanges(file, node))
	if err != nil {
		return conf, nil, err
	}

	conf = generatedConf(node, backend)
	given := struct{ Backend *backendConf }{&conf.Backend}
	if err := decodeFile(file, &given); err != nil {
		return conf, nil, err
	}
	conf.Backend.Type = backend
	if generatedConf(node, node.FlannelBackend).encrypted() && !conf.encrypted() {
		return conf, nil, file.errorAbout("Type", fmt.Sprintf(
			"%s would send in plain text what the cluster's %s encrypts: remove Type", backend, node.FlannelBackend))
	}
	if err := checkValues(file, conf.Backend); err != nil {
		return conf, nil, err
	}
	if backend == wireguard && conf.EnableIPv4 != conf.EnableIPv6 {
		// With one family every mode gives one tunnel, and flannel's others need two.
		conf.Backend.Mode = separateTunnels
	}
	return conf, warnings, nil
}

func isAmong(key string, known []string) bool {
	return slices.ContainsFunc(known, func(name string) bool { return strings.EqualFold(name, key) })
}

func checkKeys(file jsonFile, given object, owner string, known []string) error {
	for _, key := range slices.Sorted(maps.Keys(given)) {
		if !isAmong(key, known) {
			return file.errorAbout(key,
				fmt.Sprintf("%s has no key %q; it takes %s", owner, key, strings.Join(known, ", ")))
		}
	}
	return nil
}

// checkRanges holds the file to the ranges from which nodes get their subnets.
func checkRanges(file jsonFile, node *config.Node) error {
	cluster := generatedConf(node, "")
	given := struct {
		EnableIPv4, EnableIPv6 bool
		Network, IPv6Network   string
	}{cluster.EnableIPv4, cluster.EnableIPv6, cluster.Network.String(), cluster.IPv6Network.String()}
	if err := decodeFile(file, &given); err != nil {
		return err
	}
	differs := func(text, wanted string) bool {
		parsed, err := parseRange(text)
		return err != nil || parsed.String() != wanted
	}
	var key string
	switch {
	case given.EnableIPv4 != cluster.EnableIPv4:
		key = "EnableIPv4"
	case given.EnableIPv6 != cluster.EnableIPv6:
		key = "EnableIPv6"
	case given.EnableIPv4 && differs(given.Network, cluster.Network.String()):
		key = "Network"
	case given.EnableIPv6 && differs(given.IPv6Network, cluster.IPv6Network.String()):
		key = "IPv6Network"
	default:
		return nil
	}
	return file.errorAbout(key, fmt.Sprintf("%s does not match the cluster's --cluster-cidr %s: remove it",
		key, args.List(node.AgentConfig.ClusterCIDRs)))
}

func checkValues(file jsonFile, b backendConf) error {
	for _, number := range []struct {
		key             string
		value, low, top int
	}{
		{"MTU", cmp.Or(b.MTU, 1500), 576, 65535}, {"VNI", b.VNI, 1, 9999},
		{"Port", b.Port, 1, 65535}, {"ListenPort", b.ListenPort, 1, 65535}, {"ListenPortV6", b.ListenPortV6, 1, 65535},
		{"PersistentKeepaliveInterval", b.PersistentKeepaliveInterval, 0, 65535},
	} {
		if isAmong(number.key, backendKeys(b.Type)) && (number.value < number.low || number.value > number.top) {
			return file.errorAbout(number.key,
				fmt.Sprintf("%s must be from %d to %d", number.key, number.low, number.top))
		}
	}
	_, badKey := wgtypes.ParseKey(b.PSK)
	switch {
	case b.Type == wireguard && !slices.Contains([]string{separateTunnels, "auto", "ipv4", "ipv6"}, b.Mode):
		return file.errorAbout("Mode", "Mode must be separate, auto, ipv4 or ipv6")
	case b.Type == wireguard && b.PSK != "" && badKey != nil:
		return file.errorAbout("PSK", "PSK must be a key from wg genpsk")
	case b.Type == ipsec && b.PSK != "" && len(b.PSK) < shortestIPSecKey:
		return file.errorAbout("PSK", fmt.Sprintf("PSK must have at least %d characters", shortestIPSecKey))
	}
	return nil
}
