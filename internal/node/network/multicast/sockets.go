package multicast

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"net/netip"

	"github.com/mdlayher/socket"
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"

	"knarr/internal/node/network/firewall"
)

// sockets are the two places where packets reach this process.
type sockets struct {
	devices
	// igmp is on the bridge, where no policy keeps a pod's reports from it.
	igmp *socket.Conn
	// oversized gets the packets that are too long for pods, since the kernel will not fragment a copy.
	oversized *socket.Conn
}

// openSockets calls heard, from one goroutine, with each record that a pod sends.
func openSockets(on devices, heard func(pod netip.Addr, r record)) (*sockets, error) {
	protocol := bpf.LoadAbsolute{Off: protocolAt, Size: 1}
	igmp, err := openPacketSocket(onDevice(on.bridge, unix.ETH_P_IP), protocol, unix.IPPROTO_IGMP)
	if err != nil {
		return nil, fmt.Errorf("listen for IGMP on %s: %w", podBridge, err)
	}
	// Only a socket for all protocols sees what a device sends.
	mark := bpf.LoadExtension{Num: bpf.ExtMark}
	oversized, err := openPacketSocket(onDevice(on.port, unix.ETH_P_ALL), mark, oversizedMark)
	if err != nil {
		igmp.Close()
		return nil, fmt.Errorf("listen on %s: %w", firewall.MulticastPort, err)
	}
	s := &sockets{on, igmp, oversized}
	if err := oversized.SetsockoptInt(unix.SOL_SOCKET, unix.SO_MARK, firewall.MulticastMark); err != nil {
		s.close()
		return nil, fmt.Errorf("mark the packets for pods: %w", err)
	}
	go receive(igmp, func(packet ipPacket) {
		for _, one := range parseReport(packet) {
			heard(packet.source(), one)
		}
	})
	go receive(oversized, s.deliverInPieces)
	return s, nil
}

// openPacketSocket takes the packets in which a field has a value.
func openPacketSocket(at *unix.SockaddrLinklayer, field bpf.Instruction, value uint32) (*socket.Conn, error) {
	filter, err := bpf.Assemble([]bpf.Instruction{
		field, bpf.JumpIf{Cond: bpf.JumpNotEqual, Val: value, SkipTrue: 1},
		bpf.RetConstant{Val: math.MaxUint32}, bpf.RetConstant{},
	})
	if err != nil {
		return nil, err
	}
	conn, err := socket.Socket(unix.AF_PACKET, unix.SOCK_DGRAM, 0, "packet", nil)
	if err != nil {
		return nil, err
	}
	// All pods answer a query within a second. With a smaller buffer it still works, less surely.
	_ = conn.SetReadBuffer(1 << 20)
	if err := errors.Join(conn.SetBPF(filter), conn.Bind(at)); err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

func onDevice(index int, etherType uint16) *unix.SockaddrLinklayer {
	inNetworkOrder := binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, etherType))
	return &unix.SockaddrLinklayer{Ifindex: index, Protocol: inNetworkOrder}
}

// receive ends when the socket is closed.
func receive(conn *socket.Conn, handle func(ipPacket)) {
	frame := make([]byte, math.MaxUint16)
	for {
		size, err := conn.Read(frame)
		// The socket works again when its device is back up.
		if errors.Is(err, unix.ENETDOWN) {
			continue
		}
		if err != nil {
			return
		}
		if packet, whole := parsePacket(frame[:size]); whole {
			handle(packet)
		}
	}
}

func (s *sockets) sendToPods(conn *socket.Conn, packet ipPacket) error {
	to, mac := onDevice(s.bridge, unix.ETH_P_IP), macOf(packet.destination())
	to.Halen = uint8(copy(to.Addr[:], mac[:]))
	return conn.Sendto(context.Background(), packet, 0, to)
}

func (s *sockets) query(from, group netip.Addr) error {
	if err := s.sendToPods(s.igmp, newQuery(from, group)); err != nil {
		return fmt.Errorf("ask the pods for their groups: %w", err)
	}
	return nil
}

func (s *sockets) deliverInPieces(packet ipPacket) {
	if udp := packet.payload(); !packet.isFragment() && len(udp) >= udpHeaderSize {
		// A sender on a virtual link leaves its checksum unfinished. Zero says that there is none.
		clear(udp[udpHeaderSize-2 : udpHeaderSize])
	}
	for piece := range packet.fragments(s.podMTU) {
		if s.sendToPods(s.oversized, piece) != nil {
			return // the datagram is lost, as on any full link
		}
	}
}

func (s *sockets) close() {
	s.igmp.Close()
	s.oversized.Close()
}
