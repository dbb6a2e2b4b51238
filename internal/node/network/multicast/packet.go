package multicast

import (
	"encoding/binary"
	"iter"
	"net/netip"
	"slices"
)

// The places of an IPv4 header's fields, and the parts of the one for fragments.
const (
	lengthAt, fragmentAt, protocolAt, checksumAt, sourceAt, destinationAt = 2, 6, 9, 10, 12, 16

	shortestHeader, udpHeaderSize = 20, 8
	moreFragments, offsetMask     = 0x2000, 0x1fff
	// fragmentUnit is what a fragment's offset counts in.
	fragmentUnit = 8
)

// ipPacket is a whole IPv4 packet.
type ipPacket []byte

// parsePacket drops the padding of a short frame.
func parsePacket(frame []byte) (ipPacket, bool) {
	if len(frame) < shortestHeader || frame[0]>>4 != 4 {
		return nil, false
	}
	header, length := ipPacket(frame).headerSize(), int(binary.BigEndian.Uint16(frame[lengthAt:]))
	if header < shortestHeader || length < header || length > len(frame) {
		return nil, false
	}
	return frame[:length], true
}

func (p ipPacket) headerSize() int         { return int(p[0]&0xf) * 4 }
func (p ipPacket) payload() []byte         { return p[p.headerSize():] }
func (p ipPacket) protocol() byte          { return p[protocolAt] }
func (p ipPacket) source() netip.Addr      { return addressAt(p, sourceAt) }
func (p ipPacket) destination() netip.Addr { return addressAt(p, destinationAt) }
func (p ipPacket) isFragment() bool        { return p.position() != 0 }

// position is the fragment's offset and whether more follow.
func (p ipPacket) position() uint16 {
	return binary.BigEndian.Uint16(p[fragmentAt:]) & (moreFragments | offsetMask)
}

// seal fills in the length and the header's checksum.
func (p ipPacket) seal() {
	binary.BigEndian.PutUint16(p[lengthAt:], uint16(len(p)))
	binary.BigEndian.PutUint16(p[checksumAt:], 0)
	binary.BigEndian.PutUint16(p[checksumAt:], checksum(p[:p.headerSize()]))
}

// fragments splits a packet, which may be a fragment itself, even if it forbids that.
// Each piece is valid only until the next.
func (p ipPacket) fragments(mtu int) iter.Seq[ipPacket] {
	return func(yield func(ipPacket) bool) {
		header, position := p[:p.headerSize()], p.position()
		step := max((mtu-len(header))/fragmentUnit, 1)
		piece, left := make(ipPacket, 0, mtu), len(p.payload())
		for part := range slices.Chunk(p.payload(), step*fragmentUnit) {
			left -= len(part)
			own := position
			if left > 0 {
				own |= moreFragments
			}
			piece = append(append(piece[:0], header...), part...)
			binary.BigEndian.PutUint16(piece[fragmentAt:], own)
			piece.seal()
			if !yield(piece) {
				return
			}
			position += uint16(step)
		}
	}
}

func addressAt(bytes []byte, offset int) netip.Addr { return netip.AddrFrom4([4]byte(bytes[offset:])) }

// checksum is the Internet's (RFC 1071), for an even number of bytes.
func checksum(bytes []byte) uint16 {
	var sum uint32
	for word := range slices.Chunk(bytes, 2) {
		sum += uint32(binary.BigEndian.Uint16(word))
		sum = sum&0xffff + sum>>16
	}
	return ^uint16(sum)
}

// macOf is the Ethernet address of a group, which 31 others share.
func macOf(group netip.Addr) [6]byte {
	ip := group.As4()
	return [6]byte{0x01, 0x00, 0x5e, ip[1] & 0x7f, ip[2], ip[3]}
}
