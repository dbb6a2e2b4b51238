package lab

import (
	"encoding/binary"
	"errors"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// Capture records the frames on a host's cable. It sits at the switch, since a
// host shows its own listeners what it has decrypted.
type Capture struct {
	t      T
	socket int
}

// Capture records both directions until the test ends.
func (h *Host) Capture() *Capture {
	h.t.Helper()
	c := &Capture{t: h.t}
	must(h.t, "capture the cable of "+h.Name, h.gateway.Do(func() error {
		port, err := netlink.LinkByName(h.port)
		if err != nil {
			return err
		}
		if c.socket, err = unix.Socket(unix.AF_PACKET, unix.SOCK_RAW|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0); err != nil {
			return err
		}
		all := binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, unix.ETH_P_ALL))
		return errors.Join(
			unix.SetsockoptInt(c.socket, unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, 128<<20),
			unix.Bind(c.socket, &unix.SockaddrLinklayer{Protocol: all, Ifindex: port.Attrs().Index}))
	}))
	h.t.Cleanup(func() { _ = unix.Close(c.socket) })
	return c
}

// Drain returns the Ethernet frames that have passed since the last call. It ends
// the test if any was lost.
func (c *Capture) Drain() [][]byte {
	c.t.Helper()
	var frames [][]byte
	buffer := make([]byte, 1<<17)
	for {
		n, err := unix.Read(c.socket, buffer)
		if errors.Is(err, unix.EAGAIN) {
			break
		}
		must(c.t, "read the capture", err)
		frames = append(frames, slices.Clone(buffer[:n]))
	}
	stats, err := unix.GetsockoptTpacketStats(c.socket, unix.SOL_PACKET, unix.PACKET_STATISTICS)
	must(c.t, "read the capture's counters", err)
	if stats.Drops > 0 {
		c.t.Fatalf("the capture lost %d frames", stats.Drops)
	}
	return frames
}
