package netpol

import (
	"encoding/binary"
	"fmt"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

const (
	auditGroup = 6443
	// auditedBytes holds the headers up to the ports.
	auditedBytes = 256
)

// From linux/netfilter/nfnetlink_log.h.
const (
	nflogPacketMessage = unix.NFNL_SUBSYS_ULOG << 8
	nflogConfigMessage = unix.NFNL_SUBSYS_ULOG<<8 | 1

	nflogConfigCommand   = 1
	nflogConfigMode      = 2
	nflogConfigThreshold = 5
	nflogCommandBind     = 1
	nflogCopyPacket      = 2

	nflogPayload = 9
	nflogPrefix  = 10

	// genericHeader is the size of the struct nfgenmsg before the attributes.
	genericHeader = 4
)

// listenToDenials subscribes to the packets that the rules log.
func listenToDenials() (*netlink.Conn, error) {
	settings := netlink.NewAttributeEncoder()
	settings.ByteOrder = binary.BigEndian
	settings.Uint8(nflogConfigCommand, nflogCommandBind)
	settings.Bytes(nflogConfigMode, append(binary.BigEndian.AppendUint32(nil, auditedBytes), nflogCopyPacket, 0))
	// By default the kernel holds packets back for a second, and a pod may be gone by then.
	settings.Uint32(nflogConfigThreshold, 1)
	attributes, err := settings.Encode()
	if err != nil {
		return nil, err
	}
	conn, err := netlink.Dial(unix.NETLINK_NETFILTER, nil)
	if err != nil {
		return nil, err
	}
	header := binary.BigEndian.AppendUint16([]byte{unix.AF_UNSPEC, unix.NFNETLINK_V0}, auditGroup)
	_, err = conn.Send(netlink.Message{
		Header: netlink.Header{Type: nflogConfigMessage, Flags: netlink.Request | netlink.Acknowledge},
		Data:   append(header, attributes...),
	})
	if err == nil {
		// Not Execute, which fails if a logged packet overtakes the acknowledgement.
		_, err = conn.Receive()
	}
	if err != nil {
		conn.Close()
		return nil, fmt.Errorf("the kernel needs the module nfnetlink_log, and its group %d must be free: %w",
			auditGroup, err)
	}
	return conn, nil
}

// decodeDenial reports false for any other message.
func decodeDenial(message netlink.Message) (d direction, denied packet, ok bool) {
	if message.Header.Type != nflogPacketMessage || len(message.Data) < genericHeader {
		return "", packet{}, false
	}
	attributes, err := netlink.NewAttributeDecoder(message.Data[genericHeader:])
	for err == nil && attributes.Next() {
		switch attributes.Type() {
		case nflogPrefix:
			d = direction(attributes.String())
		case nflogPayload:
			denied, ok = parsePacket(attributes.Bytes())
		}
	}
	return d, denied, ok && (d == ingress || d == egress)
}
