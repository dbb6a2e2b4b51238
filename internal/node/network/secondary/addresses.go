package secondary

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	cni "github.com/containernetworking/cni/pkg/types/100"
	"github.com/containernetworking/plugins/pkg/ipam"
	"github.com/containernetworking/plugins/pkg/utils/sysctl"
	nadv1 "github.com/k8snetworkplumbingwg/network-attachment-definition-client/pkg/apis/k8s.cni.cncf.io/v1"
	nadutils "github.com/k8snetworkplumbingwg/network-attachment-definition-client/pkg/utils"

	"knarr/internal/host"
)

// fallbackMetric puts a secondary default route behind that of the pod network, which Services need.
// Among routes of one metric, the kernel may choose either.
const fallbackMetric = 2048

// allocate has static or host-local choose addresses that nobody on the network has.
func (m *machine) allocate(ctx context.Context, s sandbox, l link) (*cni.Result, error) {
	tried := map[netip.Addr]bool{}
	for {
		result := new(cni.Result)
		output, err := m.runIPAM(ctx, "ADD", s, l)
		if err == nil {
			err = json.Unmarshal(output, result)
		}
		for _, ip := range result.IPs {
			if err == nil {
				err = s.checkFree(ctx, l, host.Addr(ip.Address.IP))
			}
		}
		taken, isTaken := errors.AsType[takenError](err)
		switch {
		case !isTaken || l.Definition.IPAM.Type == static || len(l.Selection.IPs) > 0:
			return result, err
		case tried[taken.address]:
			return nil, fmt.Errorf("every address of the range is in use, some of them beyond this node: %w", err)
		}
		tried[taken.address] = true
		// host-local goes round its range, so it chooses the next address after this.
		if _, err := m.runIPAM(ctx, "DEL", s, l); err != nil {
			return nil, err
		}
	}
}

// checkApart refuses a subnet whose route would take the pod's traffic to pods or Services.
func (m *machine) checkApart(result *cni.Result) error {
	for _, ip := range result.IPs {
		if i := slices.IndexFunc(m.clusterRanges, host.Prefix(&ip.Address).Overlaps); i >= 0 {
			return fmt.Errorf("the subnet of %s overlaps the cluster's range %s: use another subnet",
				&ip.Address, m.clusterRanges[i])
		}
	}
	return nil
}

// assign gives the pod's interface the addresses and routes of result, and describes it.
func (s sandbox) assign(l link, result *cni.Result) (nadv1.NetworkStatus, error) {
	device, err := s.interfaceOf(l)
	if err != nil {
		return l.Status, err
	}
	result.CNIVersion = cniVersion
	result.Interfaces = []*cni.Interface{{Name: device.Name, Mac: l.MAC.String(), Mtu: device.MTU, Sandbox: s.Net.Path}}
	for _, ip := range result.IPs {
		ip.Interface = cni.Int(0)
	}
	completeDefaultRoutes(result)
	err = s.Net.do(func() error {
		if slices.ContainsFunc(result.IPs, func(ip *cni.IPConfig) bool { return ip.Address.IP.To4() == nil }) {
			// The address has been probed for. The kernel's own check would keep the pod from using it at its start.
			_, _ = sysctl.Sysctl("net/ipv6/conf/"+device.Name+"/accept_dad", "0")
		}
		return ipam.ConfigureIface(device.Name, result)
	})
	if err != nil {
		return l.Status, err
	}
	for _, ip := range result.IPs {
		// Without it, neighbours that knew the address's last holder take some seconds longer.
		_ = s.announce(l, host.Addr(ip.Address.IP))
	}
	status, err := nadutils.CreateNetworkStatus(result, l.Selection.Network.String(), false, nil)
	return *status, err
}

// completeDefaultRoutes also names each one's gateway, which the status shows.
func completeDefaultRoutes(result *cni.Result) {
	for _, route := range result.Routes {
		if bits, _ := route.Dst.Mask.Size(); bits != 0 {
			continue
		}
		if route.Priority == 0 {
			route.Priority = fallbackMetric
		}
		for _, ip := range result.IPs {
			if route.GW == nil && host.Addr(ip.Address.IP).Is4() == host.Addr(route.Dst.IP).Is4() {
				route.GW = ip.Gateway
			}
		}
	}
}
