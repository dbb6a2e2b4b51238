package netpaths

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"knarr/test/lab"
)

// Echo answers TCP and UDP on a port, in both IP families, with what it is sent.
func Echo(on *lab.Network, port int) {
	for _, family := range []string{"4", "6"} {
		streams, datagrams := on.Listen("tcp"+family, ":"+strconv.Itoa(port)),
			on.ListenPacket("udp"+family, ":"+strconv.Itoa(port))
		go func() {
			for conn, err := streams.Accept(); err == nil; conn, err = streams.Accept() {
				go func() {
					defer conn.Close()
					_, _ = io.Copy(conn, conn) // the client judges the result
				}()
			}
		}()
		go func() {
			buffer := make([]byte, 1<<16)
			for n, from, err := datagrams.ReadFrom(buffer); err == nil; n, from, err = datagrams.ReadFrom(buffer) {
				_, _ = datagrams.WriteTo(buffer[:n], from) // likewise
			}
		}()
	}
}

// Send fails unless the message comes back from an Echo in time. A datagram may
// not be fragmented.
func Send(from *lab.Network, protocol, host string, port int, message string, limit time.Duration) error {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	conn, err := from.Dial(ctx, protocol, net.JoinHostPort(host, strconv.Itoa(port)))
	if err != nil {
		return err
	}
	defer conn.Close()
	if datagrams, ok := conn.(*net.UDPConn); ok {
		if err := forbidFragments(datagrams, strings.Contains(host, ":")); err != nil {
			return err
		}
	}
	if err := conn.SetDeadline(time.Now().Add(limit)); err != nil {
		return err
	}
	if _, err := io.WriteString(conn, message); errors.Is(err, unix.EMSGSIZE) {
		return fmt.Errorf("%w: %d bytes of data, on a path with an MTU of %d", err, len(message), pathMTU(conn))
	} else if err != nil {
		return err
	}
	answer := make([]byte, len(message))
	if _, err := io.ReadFull(conn, answer); err != nil {
		return err
	}
	if string(answer) != message {
		return fmt.Errorf("%s answered %.40q", conn.RemoteAddr(), answer)
	}
	return nil
}

func forbidFragments(conn *net.UDPConn, ipv6 bool) error {
	level, option := unix.IPPROTO_IP, unix.IP_MTU_DISCOVER
	if ipv6 {
		level, option = unix.IPPROTO_IPV6, unix.IPV6_MTU_DISCOVER
	}
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	if failure := raw.Control(func(fd uintptr) {
		err = unix.SetsockoptInt(int(fd), level, option, unix.IP_PMTUDISC_DO)
	}); failure != nil {
		return failure
	}
	return err
}

// pathMTU is what the sender has learnt of an IPv4 path, or 0.
func pathMTU(conn net.Conn) (mtu int) {
	if raw, err := conn.(syscall.Conn).SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { mtu, _ = unix.GetsockoptInt(int(fd), unix.IPPROTO_IP, unix.IP_MTU) })
	}
	return mtu
}
