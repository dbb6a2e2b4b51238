package config

import (
	"strings"
	"testing"
)

// checkOneRule wants a single message with this text, or none if that is empty.
func checkOneRule(t *testing.T, control *Control, node *Node, want string) {
	t.Helper()
	if control != nil {
		control.SetDefaults()
	}
	got := validate(control, node)
	if len(got) != min(len(want), 1) || !strings.Contains(strings.Join(got, ""), want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestValidateMulticast(t *testing.T) {
	on := NetworkFeatures{Multicast: true}
	checkOneRule(t, &Control{Features: on, FlannelBackend: FlannelBackendWireguard}, &Node{}, "")
	checkOneRule(t, &Control{Features: on, FlannelBackend: FlannelBackendNone}, &Node{}, "flannel-backend+multicast")
	checkOneRule(t, &Control{Features: on}, &Node{AgentConfig: Agent{Rootless: true}}, "rootless+multicast")
	checkOneRule(t, &Control{
		Features: on, ClusterIPRanges: prefixes("fd00:42::/56"), ServiceIPRanges: prefixes("fd00:43::/112"),
	}, &Node{}, "add an IPv4 range")
	samePort := &Control{Features: on}
	samePort.Flannel.Port = MulticastTunnelPort
	checkOneRule(t, samePort, &Node{}, "flannel-port+multicast")
	for names, want := range map[string]string{
		"eth0 eth1": "", "none": "", "none eth0": "both none and", strings.Repeat("a ", 17): "at most 16",
	} {
		checkOneRule(t, nil, &Node{ServerAddress: "https://a", Token: "b", MulticastInterfaces: strings.Fields(names)}, want)
	}
}
