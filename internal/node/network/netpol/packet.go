package netpol

import (
	"encoding/binary"
	"net/netip"

	"golang.org/x/sys/unix"

	"knarr/internal/protocol/flow"
)

// packet has zero ports where the protocol has none or they were cut off.
type packet struct {
	protocol flow.Protocol
	from, to netip.AddrPort
	// length is that of the whole packet, and pingID the identifier of an echo request.
	length int
	pingID uint16
}

// parsePacket reads the beginning of an IP packet. Connection tracking has
// already joined fragments.
func parsePacket(data []byte) (packet, bool) {
	var from, to netip.Addr
	var protocol byte
	var offset, length int
	switch {
	case len(data) >= 20 && data[0]>>4 == 4:
		from, to = netip.AddrFrom4([4]byte(data[12:])), netip.AddrFrom4([4]byte(data[16:]))
		protocol, offset, length = data[9], int(data[0]&0xf)*4, int(binary.BigEndian.Uint16(data[2:]))
	case len(data) >= 40 && data[0]>>4 == 6:
		from, to = netip.AddrFrom16([16]byte(data[8:])), netip.AddrFrom16([16]byte(data[24:]))
		protocol, offset, length = data[6], 40, 40+int(binary.BigEndian.Uint16(data[4:]))
		for isExtension(protocol) && len(data) >= offset+2 {
			protocol, offset = data[offset], offset+8+int(data[offset+1])*8
		}
	default:
		return packet{}, false
	}
	p := packet{protocol: flow.Protocol(protocol), length: length}
	var fromPort, toPort uint16
	if p.protocol.HasPorts() && len(data) >= offset+4 {
		fromPort, toPort = binary.BigEndian.Uint16(data[offset:]), binary.BigEndian.Uint16(data[offset+2:])
	}
	if len(data) >= offset+6 && isPing(p.protocol, data[offset]) {
		p.pingID = binary.BigEndian.Uint16(data[offset+4:])
	}
	p.from, p.to = netip.AddrPortFrom(from, fromPort), netip.AddrPortFrom(to, toPort)
	return p, true
}

func isExtension(protocol byte) bool {
	return protocol == unix.IPPROTO_HOPOPTS || protocol == unix.IPPROTO_ROUTING || protocol == unix.IPPROTO_DSTOPTS
}

func isPing(protocol flow.Protocol, messageType byte) bool {
	return protocol == flow.ICMP && messageType == 8 || protocol == flow.ICMPv6 && messageType == 128
}
