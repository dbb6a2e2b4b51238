package resolver

import (
	"math/rand/v2"
	"net/netip"
	"strings"
	"testing"

	"knarr/pkg/daemons/config"
)

func nodeWith(podRanges ...string) *config.Node {
	node := &config.Node{}
	for _, pods := range podRanges {
		node.AgentConfig.ClusterCIDRs = append(node.AgentConfig.ClusterCIDRs, netip.MustParsePrefix(pods))
	}
	return node
}

func dualStack() *config.Node { return nodeWith("10.42.0.0/16", "2001:db8:42::/56") }

func TestPodsNeedAServerInAFamilyThatTheyHave(t *testing.T) {
	const ipv4, ipv6 = "nameserver 192.0.2.1\n", "nameserver 2001:db8::1\n"
	masqueraded := nodeWith("fd42::/56")
	masqueraded.Flannel.IPv6Masquerade = true
	for _, test := range []struct {
		node    *config.Node
		servers string
		want    bool
	}{
		{nodeWith("10.42.0.0/16"), ipv6, false},
		{nodeWith("10.42.0.0/16"), ipv6 + ipv4, true},
		{nodeWith("10.42.0.0/16", "fd42::/56"), ipv6, false},
		{masqueraded, ipv6, true},
		{masqueraded, ipv4, false},
	} {
		if got := parseResolvConf(test.servers).usableFromPods(test.node); got != test.want {
			t.Errorf("%q from %v: usable = %v", test.servers, test.node.AgentConfig.ClusterCIDRs, got)
		}
	}
}

func TestUsableFromPods(t *testing.T) {
	for content, want := range map[string]bool{
		"nameserver 192.0.2.1\nsearch a b": true,
		"nameserver 169.254.0.2":           true,
		"\tnameserver  2001:db8::1 # home": true,
		"":                                 false,
		"#nameserver 192.0.2.1":            false,
		"nameserver 127.0.0.53":            false,
		"nameserver fe80::1%eth0":          false,
		"nameserver 0.0.0.0":               false,
	} {
		if got := parseResolvConf(content).usableFromPods(dualStack()); got != want {
			t.Errorf("%q: usable = %v, want %v", content, got, want)
		}
	}
}

func TestALoopbackServerIsNeverPassedToPods(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	lines := []string{"nameserver 192.0.2.1", "nameserver", "nameserver x", "options ndots:2", "; note", ""}
	for range 1000 {
		file := []string{"nameserver ::1"}
		for range random.IntN(6) {
			file = append(file, lines[random.IntN(len(lines))])
		}
		random.Shuffle(len(file), func(i, j int) { file[i], file[j] = file[j], file[i] })
		if parseResolvConf(strings.Join(file, "\n")).usableFromPods(dualStack()) {
			t.Fatalf("%q counts as usable", file)
		}
	}
}
