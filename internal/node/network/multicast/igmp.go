package multicast

import (
	"encoding/binary"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// The types of IGMP's messages, and of the records in a report of version 3 (RFC 3376).
const (
	igmpQuery, igmpReportV1, igmpReportV2, igmpLeaveV2, igmpReportV3 = 0x11, 0x12, 0x16, 0x17, 0x22

	isInclude, isExclude, toInclude, toExclude, allowSources, blockSources = 1, 2, 3, 4, 5, 6

	igmpHeaderSize = 8
)

// record is what a pod says of one group. The pod's own kernel filters by source.
type record struct {
	group netip.Addr
	// joined is false if the pod may have left, which only a query can tell for sure.
	joined bool
}

// isCarried leaves out 224.0.0.0/24, where a pod could pose as one of the LAN's routers, except mDNS.
// The rules have the same groups in carriedGroups.
func isCarried(group netip.Addr) bool {
	isMDNS := group == netip.AddrFrom4([4]byte{224, 0, 0, 251})
	return group.Is4() && group.IsMulticast() && (isMDNS || !group.IsLinkLocalMulticast())
}

// parseReport returns the records for carried groups, as far as they are whole.
func parseReport(packet ipPacket) (records []record) {
	message := packet.payload()
	if packet.protocol() != unix.IPPROTO_IGMP || packet.isFragment() || len(message) < igmpHeaderSize {
		return nil
	}
	switch kind := message[0]; kind {
	case igmpReportV1, igmpReportV2, igmpLeaveV2:
		records = []record{{addressAt(message, 4), kind != igmpLeaveV2}}
	case igmpReportV3:
		records = parseRecords(message[igmpHeaderSize:], int(binary.BigEndian.Uint16(message[6:])))
	}
	return slices.DeleteFunc(records, func(r record) bool { return !isCarried(r.group) })
}

func parseRecords(rest []byte, count int) (records []record) {
	const fixedSize = 8
	for ; count > 0 && len(rest) >= fixedSize; count-- {
		sources := int(binary.BigEndian.Uint16(rest[2:]))
		size := fixedSize + 4*(sources+int(rest[1]))
		if size > len(rest) {
			break
		}
		switch group := addressAt(rest, 4); rest[0] {
		case isExclude, toExclude:
			records = append(records, record{group, true})
		case isInclude, toInclude, allowSources:
			records = append(records, record{group, sources > 0})
		case blockSources:
			records = append(records, record{group, false})
		}
		rest = rest[size:]
	}
	return records
}

// newQuery asks for the members of a group, or of all groups with 0.0.0.0. It is of version 3,
// since in the older ones a pod keeps quiet once another has answered.
func newQuery(from, group netip.Addr) ipPacket {
	const robustness, controlTraffic, routerAlert = 2, 0xc0, 0x94
	to := group
	if group.IsUnspecified() {
		to = netip.AddrFrom4([4]byte{224, 0, 0, 1})
	}
	message := slices.Concat([]byte{igmpQuery, byte(answerTime / (time.Second / 10)), 0, 0}, group.AsSlice(),
		[]byte{robustness, byte(queryInterval / time.Second), 0, 0})
	binary.BigEndian.PutUint16(message[2:], checksum(message))
	packet := ipPacket(slices.Concat([]byte{0x46, controlTraffic, 0, 0, 0, 0, 0, 0, 1, unix.IPPROTO_IGMP, 0, 0},
		from.AsSlice(), to.AsSlice(), []byte{routerAlert, 4, 0, 0}, message))
	packet.seal()
	return packet
}
