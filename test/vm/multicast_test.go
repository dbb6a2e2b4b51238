//go:build vm

package vm_test

import (
	"crypto/rand"
	"errors"
	"net"
	"testing"
	"time"

	"knarr/test/lab"
)

// carriesMulticastUnread needs a cluster with --multicast.
func (c *cluster) carriesMulticastUnread(t *testing.T) {
	group := &net.UDPAddr{IP: net.IPv4(239, 1, 2, 3), Port: 5000}
	var listener, talker *net.UDPConn
	err := errors.Join(
		c.InNear.Do(func() (err error) {
			listener, err = net.ListenMulticastUDP("udp4", nil, group)
			return err
		}),
		c.InFar.Do(func() (err error) {
			talker, err = net.DialUDP("udp4", nil, group)
			return err
		}))
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	defer talker.Close()
	cable, secret := c.Agent.For(t).Capture(), rand.Text()
	lab.Eventually(t, "the other node's pod to hear the group", func() error {
		_, sendErr := talker.Write([]byte(secret))
		deadlineErr := listener.SetReadDeadline(time.Now().Add(time.Second))
		_, readErr := listener.Read(make([]byte, len(secret)))
		return errors.Join(sendErr, deadlineErr, readErr)
	})
	assertUnread(t, cable, secret)
}
