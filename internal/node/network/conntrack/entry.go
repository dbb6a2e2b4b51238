package conntrack

import (
	"encoding/binary"
	"iter"
	"net/netip"

	"golang.org/x/sys/unix"

	"knarr/internal/protocol/flow"
)

// Attributes, from linux/netfilter/nfnetlink_conntrack.h. Each group is nested in one above it.
const (
	originalTuple    = 1
	replyTuple       = 2
	status           = 3
	protocolInfo     = 4
	originalCounters = 9
	replyCounters    = 10
	identifier       = 12
	timestamps       = 20

	tupleAddresses = 1
	tupleProtocol  = 2

	sourceIPv4      = 1
	destinationIPv4 = 2
	sourceIPv6      = 3
	destinationIPv6 = 4

	protocolNumber  = 1
	sourcePort      = 2
	destinationPort = 3
	icmpID          = 4
	icmpv6ID        = 7

	tcpInfo        = 1
	tcpState       = 1
	packetCount    = 1
	byteCount      = 2
	startTimestamp = 1
)

// Values, from nf_conntrack_common.h and nf_conntrack_tcp.h.
const (
	statusSeenReply = 1 << 1
	statusDying     = 1 << 9
	tcpTimeWait     = 7
	tcpClose        = 8
)

// genericHeader is the size of the struct nfgenmsg before the attributes.
const genericHeader = 4

// Entry is a connection.
type Entry struct {
	// ID is a hash, which two connections may share.
	ID uint32
	// Start is in nanoseconds since 1970. It is zero, as Traffic is, if the connection began without accounting.
	Start    int64
	Protocol flow.Protocol
	// Original has the addresses of the first packet as it came, and Reply those that the answer has.
	// The identifier of a ping stands for the port of its source.
	Original, Reply Tuple
	flow.Traffic
	// Answered says that a reply has passed, and Closed that TCP has finished.
	Answered, Closed bool

	dying bool
}

// Tuple has the addresses of a packet.
type Tuple struct{ From, To netip.AddrPort }

// decode reports whether the message described a connection.
func (e *Entry) decode(message []byte) bool {
	*e = Entry{}
	if len(message) < genericHeader {
		return false
	}
	for kind, value := range attributes(message[genericHeader:]) {
		switch kind {
		case originalTuple:
			e.Protocol, e.Original = decodeTuple(value, false)
		case replyTuple:
			_, e.Reply = decodeTuple(value, true)
		case status:
			e.Answered, e.dying = number(value)&statusSeenReply != 0, number(value)&statusDying != 0
		case protocolInfo:
			state := number(find(find(value, tcpInfo), tcpState))
			e.Closed = state == tcpTimeWait || state == tcpClose
		case originalCounters:
			e.Sent = decodeCounts(value)
		case replyCounters:
			e.Received = decodeCounts(value)
		case identifier:
			e.ID = uint32(number(value))
		case timestamps:
			e.Start = int64(number(find(value, startTimestamp)))
		}
	}
	return e.Original.From.IsValid() && e.Original.To.IsValid() && e.Reply.From.IsValid() && e.Reply.To.IsValid()
}

func decodeTuple(data []byte, isReply bool) (protocol flow.Protocol, tuple Tuple) {
	var from, to netip.Addr
	for kind, value := range attributes(find(data, tupleAddresses)) {
		switch kind {
		case sourceIPv4, sourceIPv6:
			from, _ = netip.AddrFromSlice(value)
		case destinationIPv4, destinationIPv6:
			to, _ = netip.AddrFromSlice(value)
		}
	}
	var fromPort, toPort uint16
	for kind, value := range attributes(find(data, tupleProtocol)) {
		isPing := kind == icmpID || kind == icmpv6ID
		switch {
		case kind == protocolNumber:
			protocol = flow.Protocol(number(value))
		case kind == sourcePort, isPing && !isReply:
			fromPort = uint16(number(value))
		case kind == destinationPort, isPing:
			toPort = uint16(number(value))
		}
	}
	return protocol, Tuple{netip.AddrPortFrom(from, fromPort), netip.AddrPortFrom(to, toPort)}
}

func decodeCounts(data []byte) flow.Counts {
	return flow.Counts{Packets: number(find(data, packetCount)), Bytes: number(find(data, byteCount))}
}

// attributes yields the type and value of each, up to the first that is malformed.
func attributes(data []byte) iter.Seq2[uint16, []byte] {
	return func(yield func(uint16, []byte) bool) {
		for len(data) >= unix.NLA_HDRLEN {
			length := int(binary.NativeEndian.Uint16(data))
			kind := binary.NativeEndian.Uint16(data[2:]) &^ (unix.NLA_F_NESTED | unix.NLA_F_NET_BYTEORDER)
			if length < unix.NLA_HDRLEN || length > len(data) || !yield(kind, data[unix.NLA_HDRLEN:length]) {
				return
			}
			data = data[min(len(data), (length+unix.NLA_ALIGNTO-1)&^(unix.NLA_ALIGNTO-1)):]
		}
	}
}

func find(data []byte, wanted uint16) []byte {
	for kind, value := range attributes(data) {
		if kind == wanted {
			return value
		}
	}
	return nil
}

// number reads a big-endian value of any size. One that is absent is zero.
func number(value []byte) (n uint64) {
	for _, b := range value {
		n = n<<8 | uint64(b)
	}
	return n
}
