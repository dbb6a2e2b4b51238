package netprobe

import (
	"encoding/binary"
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"knarr/internal/protocol/wire"
)

const (
	// smallPacket fits any link, and holds the headers of either family.
	smallPacket = 64
	shortWait   = 250 * time.Millisecond
	attempts    = 3
)

func measurePath(target netip.AddrPort) wire.Path {
	var path wire.Path
	var work sync.WaitGroup
	work.Go(func() { path.TCP = answersTCP(target) })
	if link, err := dialLink(target); err == nil {
		path.MTU, path.AssumedMTU = link.measure()
		path.UDP = path.MTU > 0
		link.conn.Close()
	}
	work.Wait()
	return path
}

func answersTCP(target netip.AddrPort) bool {
	conn, err := net.DialTimeout("tcp", target.String(), peerTimeout)
	if err != nil {
		return false
	}
	defer conn.Close()
	if conn.SetDeadline(time.Now().Add(peerTimeout)) != nil {
		return false
	}
	text, _ := io.ReadAll(io.LimitReader(conn, int64(len(greeting))))
	return string(text) == greeting
}

// link sends datagrams that may not be fragmented. Sizes are of whole IP packets.
type link struct {
	conn             *net.UDPConn
	headers          int
	level, mtuOption int
}

func dialLink(target netip.AddrPort) (link, error) {
	conn, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(target))
	if err != nil {
		return link{}, err
	}
	l := link{conn: conn, headers: 20 + 8, level: unix.IPPROTO_IP, mtuOption: unix.IP_MTU}
	discover, always := unix.IP_MTU_DISCOVER, unix.IP_PMTUDISC_DO
	if target.Addr().Is6() {
		l = link{conn: conn, headers: 40 + 8, level: unix.IPPROTO_IPV6, mtuOption: unix.IPV6_MTU}
		discover, always = unix.IPV6_MTU_DISCOVER, unix.IPV6_PMTUDISC_DO
	}
	if err := l.control(func(fd int) error { return unix.SetsockoptInt(fd, l.level, discover, always) }); err != nil {
		return link{}, errors.Join(err, conn.Close())
	}
	return l, nil
}

func (l link) control(use func(fd int) error) error {
	raw, err := l.conn.SyscallConn()
	if err != nil {
		return err
	}
	var failure error
	err = raw.Control(func(fd uintptr) { failure = use(int(fd)) })
	return errors.Join(err, failure)
}

// assumedMTU starts as the interface's and falls with each "too big" from a
// router. It is 0 without a route.
func (l link) assumedMTU() (mtu int) {
	err := l.control(func(fd int) (err error) {
		mtu, err = unix.GetsockoptInt(fd, l.level, l.mtuOption)
		return err
	})
	if err != nil {
		return 0
	}
	return min(mtu, maxPacket)
}

func (l link) measure() (mtu, assumed int) {
	start := time.Now()
	for l.exchange([]int{smallPacket}, shortWait) == 0 {
		if time.Since(start) > peerTimeout {
			return 0, 0
		}
	}
	// The first answer's delay bounds the round trip from above.
	wait := min(shortWait+2*time.Since(start), time.Second)
	mtu = searchMTU(l.assumedMTU, func(sizes []int) (largest int) {
		for range attempts {
			largest = max(largest, l.exchange(sizes, wait))
			if largest >= slices.Max(sizes) {
				break
			}
		}
		return largest
	})
	return mtu, l.assumedMTU()
}

// exchange sends one packet of each size and returns the largest size that is
// acknowledged in time, or 0.
func (l link) exchange(sizes []int, wait time.Duration) (largest int) {
	if l.conn.SetDeadline(time.Now().Add(wait)) != nil {
		return 0
	}
	for _, size := range sizes {
		// A packet that cannot be sent counts as lost.
		_, _ = l.conn.Write(make([]byte, size-l.headers))
	}
	ack := make([]byte, ackSize)
	for largest < slices.Max(sizes) {
		// Other errors are ICMP messages, each reported once.
		length, err := l.conn.Read(ack)
		if errors.Is(err, os.ErrDeadlineExceeded) {
			break
		}
		if length == ackSize {
			largest = max(largest, int(binary.BigEndian.Uint16(ack))+l.headers)
		}
	}
	return largest
}
