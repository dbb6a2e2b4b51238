package lab

import (
	"errors"
	"fmt"

	"github.com/vishvananda/netlink"
)

// The two ends of the cable between a NAT router and the host behind it.
const (
	natRouterIP = "10.200.0.254"
	natHostIP   = "10.200.0.1"
)

const natRules = `table ip nat-router {
	chain out { type nat hook postrouting priority srcnat; oifname "` + hostNIC + `" masquerade; }
	chain in { type filter hook forward priority filter; iifname "` + hostNIC + `" ct state new drop; }
}`

// HostBehindNAT boots a host that can open connections to the others, through a
// router of its own, but that none of them can reach.
func (l *Lab) HostBehindNAT(name string, options ...HostOption) (host, router *Host) {
	l.t.Helper()
	router = l.Host(name+"-router", NoKnarr())
	host = l.Host(name, append(options, LoopbackOnly())...)
	host.IP = natHostIP
	must(l.t, "cable "+name+" to its router", router.Do(func() error {
		cable := netlink.NewVeth(netlink.NewLinkAttrs())
		cable.Name, cable.PeerName, cable.PeerNamespace = "inside", hostNIC, netlink.NsPid(host.init.Process.Pid)
		if err := netlink.LinkAdd(cable); err != nil {
			return fmt.Errorf("add a veth pair: %w", err)
		}
		return raise(cable.Name, natRouterIP)
	}))
	must(l.t, "configure "+name, host.Do(func() error {
		return errors.Join(raise(hostNIC, natHostIP), addDefaultRoute(natHostIP, natRouterIP))
	}))
	router.WriteFile("/proc/sys/net/ipv4/ip_forward", "1")
	mustSucceed(l.t, router.RunCommand(Command{Args: []string{"nft", "-f", "-"}, Stdin: natRules}))
	return host, router
}
