package secondary

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"time"

	cnitypes "github.com/containernetworking/cni/pkg/types"
	cni "github.com/containernetworking/cni/pkg/types/100"
	"github.com/containernetworking/plugins/pkg/netlinksafe"
	"github.com/insomniacslk/dhcp/dhcpv4/nclient4"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"knarr/internal/base/retry"
	"knarr/internal/host"
	"knarr/internal/node/network/dhcp"
)

func (s sandbox) dhcpClient(l link) dhcp.Client {
	hostname, _, _ := strings.Cut(s.Pod.Name, ".")
	open := func() (conn net.PacketConn, err error) {
		err = s.Net.do(func() error {
			_, err := netlinksafe.LinkByName(l.Selection.Interface)
			if _, missing := errors.AsType[netlink.LinkNotFoundError](err); missing {
				return retry.Permanent(errors.New("the interface is gone; delete the pod to get it back"))
			}
			conn, err = nclient4.NewRawUDPConn(l.Selection.Interface, nclient4.ClientPort)
			return err
		})
		return conn, err
	}
	return dhcp.Client{Open: open, MAC: l.MAC, Hostname: fmt.Sprintf("%.63s", hostname)}
}

// takeLease gives an interface a new lease and its address.
func (p *pod) takeLease(ctx context.Context, index int) error {
	l := p.link(index)
	client := p.dhcpClient(l)
	lease, err := client.Acquire(ctx)
	if err != nil {
		return err
	}
	err = p.checkFree(ctx, l, lease.Address.Addr())
	if _, isTaken := errors.AsType[takenError](err); isTaken {
		return errors.Join(fmt.Errorf("the DHCP server's offer is declined: %w", err), client.Decline(lease))
	}
	if err == nil {
		err = p.change(index, func(l *link) { l.Lease = &lease })
	}
	if err == nil {
		err = p.configure(index, resultOf(lease, l.Definition.IPAM.Routes))
	}
	if err != nil {
		return errors.Join(err, p.dropLease(index), client.Release(lease))
	}
	return nil
}

// resultOf takes no routes from the server but the default one. Others could draw off the pod's traffic to Services.
func resultOf(lease dhcp.Lease, routes []*cnitypes.Route) *cni.Result {
	ip := &cni.IPConfig{Address: *host.IPNet(lease.Address)}
	result := &cni.Result{IPs: []*cni.IPConfig{ip}}
	hasDefault := false
	for _, route := range routes {
		result.Routes = append(result.Routes, route.Copy())
		hasDefault = hasDefault || route.Dst.String() == "0.0.0.0/0"
	}
	if lease.Address.Contains(lease.Router) {
		ip.Gateway = lease.Router.AsSlice()
	}
	if ip.Gateway != nil && !hasDefault {
		everywhere := host.IPNet(netip.PrefixFrom(netip.IPv4Unspecified(), 0))
		result.Routes = append(result.Routes, &cnitypes.Route{Dst: *everywhere})
	}
	return result
}

// dropLease takes the leased address from the interface, and with it the routes.
func (p *pod) dropLease(index int) error {
	l := p.link(index)
	if l.Lease == nil {
		return nil
	}
	err := p.Net.do(func() error {
		device, err := netlinksafe.LinkByName(l.Selection.Interface)
		if err != nil {
			return retry.Permanent(err)
		}
		return netlink.AddrDel(device, &netlink.Addr{IPNet: host.IPNet(l.Lease.Address)})
	})
	if err != nil && !errors.Is(err, unix.EADDRNOTAVAIL) {
		return err
	}
	return p.change(index, func(l *link) { l.Lease, l.Status.IPs, l.Status.Gateway = nil, nil, nil })
}

// keepLeases renews the pod's leases until it is stopped, and reports whether it has any.
func (p *pod) keepLeases() (hasLeases bool) {
	for index, l := range p.snapshot().Links {
		if l.Definition.IPAM.Type != byDHCP {
			continue
		}
		hasLeases = true
		p.work.Go(func() {
			what := fmt.Sprintf("%s of pod %s", l.Selection.Interface, p.Pod)
			if err := p.keepLease(index, what); p.ctx.Err() == nil && p.Net.exists() {
				p.log.Warn(fmt.Sprintf("no longer renewing the DHCP lease for %s: %v", what, err))
			}
		})
	}
	return hasLeases
}

func (p *pod) keepLease(index int, what string) error {
	for {
		if l := p.link(index); l.Lease != nil {
			loss := p.dhcpClient(l).Hold(p.ctx, p.log, *l.Lease, func(renewed dhcp.Lease) {
				// The saved time matters only after a restart, and then only if the server does not answer.
				_ = p.change(index, func(l *link) { l.Lease = &renewed })
			})
			if p.ctx.Err() != nil || retry.IsPermanent(loss) {
				return loss
			}
			p.log.Warn(fmt.Sprintf("%s loses the address %s: %v", what, l.Lease.Address.Addr(), loss))
			err := retry.Until(p.ctx, p.log, what+" to give up its address", func() error { return p.dropLease(index) })
			if err != nil {
				return err
			}
			p.publishSoon()
		}
		err := retry.Until(p.ctx, p.log, "a DHCP lease for "+what, func() error {
			// A server that keeps refusing, or offers addresses that are in use, must not be flooded.
			defer retry.Pause(p.ctx, time.Second)
			return p.takeLease(p.ctx, index)
		})
		if err != nil {
			return err
		}
		p.publishSoon()
	}
}
