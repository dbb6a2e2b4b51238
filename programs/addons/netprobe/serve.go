package netprobe

import (
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"

	"knarr/internal/protocol/wire"
)

const (
	greeting   = "knarr"
	maxPacket  = 1<<16 - 1
	ackSize    = 2
	maxSenders = 1000
)

func listen() error {
	streams, err := net.ListenTCP("tcp", &net.TCPAddr{Port: wire.Port})
	if err != nil {
		return err
	}
	datagrams, err := net.ListenUDP("udp", &net.UDPAddr{Port: wire.Port})
	if err != nil {
		return err
	}
	go greet(streams)
	go acknowledge(datagrams, os.Stdout)
	return nil
}

func greet(listener net.Listener) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		fmt.Fprint(conn, greeting)
		conn.Close()
	}
}

// acknowledge answers each datagram with its length. Answers are small, so a
// path's MTU is measured in one direction only.
func acknowledge(conn *net.UDPConn, log io.Writer) {
	heard := map[netip.Addr]bool{}
	buffer := make([]byte, maxPacket)
	for {
		length, sender, err := conn.ReadFromUDPAddrPort(buffer)
		if err != nil {
			return
		}
		if addr := sender.Addr().Unmap(); !heard[addr] && len(heard) < maxSenders {
			heard[addr] = true
			fmt.Fprintln(log, wire.Heard+addr.String())
		}
		// The sender asks again if the answer is lost.
		_, _ = conn.WriteToUDPAddrPort(binary.BigEndian.AppendUint16(nil, uint16(length)), sender)
	}
}
