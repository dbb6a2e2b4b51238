package host

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

func TestAFloatingAddressIsTheLastChoice(t *testing.T) {
	for name, c := range map[string]struct{ assigned, gateway, want string }{
		"listed first":                   {"192.0.2.50/32 192.0.2.1/24", "192.0.2.254", "192.0.2.1"},
		"before the route is there":      {"192.0.2.50/32 192.0.2.1/24", "", "192.0.2.1"},
		"beside a leased /32":            {"192.0.2.50/32 192.0.2.1/32,leased", "172.31.1.1", "192.0.2.1"},
		"in IPv6":                        {"2001:db8::50/128 2001:db8::1/64", "fe80::1", "2001:db8::1"},
		"the only address":               {"192.0.2.50/32", "", "192.0.2.50"},
		"a provider's /32 with an alias": {"192.0.2.1/32 10.0.0.1/24", "172.31.1.1", "192.0.2.1"},
		"two subnets":                    {"10.0.0.1/24 192.0.2.1/24", "192.0.2.254", "10.0.0.1"},
	} {
		var assigned []netlink.Addr
		for _, text := range strings.Fields(c.assigned) {
			prefix, leased := strings.CutSuffix(text, ",leased")
			addr := netlink.Addr{IPNet: IPNet(netip.MustParsePrefix(prefix))}
			if !leased {
				addr.Flags = unix.IFA_F_PERMANENT
			}
			assigned = append(assigned, addr)
		}
		gateway, _ := netip.ParseAddr(c.gateway)
		if got, _ := chooseAddress(assigned, netip.MustParsePrefix("10.42.0.0/16"), gateway); got.String() != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}
