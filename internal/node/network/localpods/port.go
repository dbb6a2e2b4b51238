package localpods

import (
	"encoding/binary"
	"math"
	"net"
	"net/netip"
	"regexp"

	"knarr/internal/node/network/firewall"
)

// deviceName passes only names that are safe between nft's quotes.
var deviceName = regexp.MustCompile(`^[-\w.]{1,15}$`)

// Port is one pod's veth pair on the pod bridge.
type Port struct {
	// Device is the host's end, and MAC the address of the pod's end.
	Device    string
	MAC       net.HardwareAddr
	Addresses []netip.Addr
	Gateways  []netip.Addr
	// Broadcast is that of the pod's IPv4 subnet, if it has one.
	Broadcast netip.Addr
}

// port reports false for a pod that is not on the pod bridge.
func (r cniRecord) port() (port Port, found bool) {
	for _, ip := range r.Result.IPs {
		address := ip.Address.Addr()
		if !address.IsValid() || ip.Interface < 0 || ip.Interface >= len(r.Result.Interfaces) {
			continue
		}
		// The bridge plugin lists the bridge, the host's end and the pod's end, in this order.
		devices := r.Result.Interfaces[max(ip.Interface-2, 0) : ip.Interface+1]
		if len(devices) != 3 || devices[0].Name != firewall.PodBridge || !deviceName.MatchString(devices[1].Name) {
			continue
		}
		mac, err := net.ParseMAC(devices[2].MAC)
		if err != nil || len(mac) != 6 {
			continue
		}
		port.Device, port.MAC, port.Addresses = devices[1].Name, mac, append(port.Addresses, address)
		if address.Is4() {
			port.Broadcast = broadcastOf(ip.Address)
		}
		if ip.Gateway.IsValid() {
			port.Gateways = append(port.Gateways, ip.Gateway.WithZone(""))
		}
	}
	return port, port.Device != ""
}

// broadcastOf returns the zero address for an IPv4 subnet that is too small to have one.
func broadcastOf(subnet netip.Prefix) netip.Addr {
	if subnet.Bits() > 30 {
		return netip.Addr{}
	}
	last := binary.BigEndian.Uint32(subnet.Addr().AsSlice()) | math.MaxUint32>>subnet.Bits()
	return netip.AddrFrom4([4]byte(binary.BigEndian.AppendUint32(nil, last)))
}
