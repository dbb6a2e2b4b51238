package netpol

import (
	"encoding/binary"
	"net/netip"

	"golang.org/x/sys/unix"
)

// packet has zero ports where the protocol has none or they were cut off.
type packet struct {
	protocol byte
	from, to netip.AddrPort
}

// parsePacket reads the beginning of an IP packet. Connection tracking has
// already joined fragments.
func parsePacket(data []byte) (packet, bool) {
	var from, to netip.Addr
	var protocol byte
	var offset int
	switch {
	case len(data) >= 20 && data[0]>>4 == 4:
		from, to = netip.AddrFrom4([4]byte(data[12:])), netip.AddrFrom4([4]byte(data[16:]))
		protocol, offset = data[9], int(data[0]&0xf)*4
	case len(data) >= 40 && data[0]>>4 == 6:
		from, to = netip.AddrFrom16([16]byte(data[8:])), netip.AddrFrom16([16]byte(data[24:]))
		protocol, offset = data[6], 40
		for isExtension(protocol) && len(data) >= offset+2 {
			protocol, offset = data[offset], offset+8+int(data[offset+1])*8
		}
	default:
		return packet{}, false
	}
	var fromPort, toPort uint16
	if hasPorts(protocol) && len(data) >= offset+4 {
		fromPort, toPort = binary.BigEndian.Uint16(data[offset:]), binary.BigEndian.Uint16(data[offset+2:])
	}
	return packet{protocol, netip.AddrPortFrom(from, fromPort), netip.AddrPortFrom(to, toPort)}, true
}

func isExtension(protocol byte) bool {
	return protocol == unix.IPPROTO_HOPOPTS || protocol == unix.IPPROTO_ROUTING || protocol == unix.IPPROTO_DSTOPTS
}

func hasPorts(protocol byte) bool {
	return protocol == unix.IPPROTO_TCP || protocol == unix.IPPROTO_UDP || protocol == unix.IPPROTO_SCTP
}
