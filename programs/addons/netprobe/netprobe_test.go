package netprobe

import (
	"io"
	"math/rand/v2"
	"net"
	"testing"
)

func TestSearchFindsAnyMTU(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 5000 {
		device := 576 + random.IntN(9000)
		actual := min(device, smallPacket+random.IntN(device+500))
		signalled, firstLost := random.IntN(2) == 0, random.IntN(2) == 0
		assumed, rounds := device, 0
		found := searchMTU(func() int { return assumed }, func(sizes []int) (largest int) {
			rounds++
			if rounds == 1 && firstLost {
				return 0
			}
			for _, size := range sizes {
				if size <= actual {
					largest = max(largest, size)
				} else if signalled {
					assumed = actual
				}
			}
			return largest
		})
		if found != actual || rounds > 5 {
			t.Fatalf("device %d, path %d, signalled %t, first lost %t: found %d in %d rounds",
				device, actual, signalled, firstLost, found, rounds)
		}
	}
}

func TestLoopbackCarriesItsFullMTU(t *testing.T) {
	conn, err := net.ListenUDP("udp4", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	go acknowledge(conn, io.Discard)
	link, err := dialLink(conn.LocalAddr().(*net.UDPAddr).AddrPort())
	if err != nil {
		t.Fatal(err)
	}
	defer link.conn.Close()
	if mtu, assumed := link.measure(); mtu < 1500 || mtu != assumed {
		t.Errorf("measured %d, where the kernel assumes %d", mtu, assumed)
	}
}
