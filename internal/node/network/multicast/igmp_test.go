package multicast

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func address(text string) netip.Addr { return netip.MustParseAddr(text) }

func fromHex(t *testing.T, text string) []byte {
	t.Helper()
	decoded, err := hex.DecodeString(strings.ReplaceAll(text, " ", ""))
	if err != nil {
		t.Fatal(err)
	}
	return decoded
}

func packetOf(protocol byte, payload []byte) ipPacket {
	header := []byte{0x45, 0, 0, 0, 0, 7, 0x40, 0, 1, protocol, 0, 0, 10, 42, 0, 2, 239, 1, 2, 3}
	packet := ipPacket(slices.Concat(header, payload))
	packet.seal()
	return packet
}

func TestReports(t *testing.T) {
	for _, c := range []struct{ name, message, want string }{
		{"version 1", "12000000 ef010203", "+239.1.2.3"},
		{"version 2", "16000000 e00000fb", "+224.0.0.251"},
		{"its leave", "17000000 ef010203", "-239.1.2.3"},
		{"a join and a leave", "22000000 00000002 04000000 ef010203 03000000 ef010204", "+239.1.2.3 -239.1.2.4"},
		{"sources", "22000000 00000002 05000001 e8010101 c0000201 06000001 e8010102 c0000201", "+232.1.1.1 -232.1.1.2"},
		{"extra data", "22000000 00000002 02010000 ef010203 ffffffff 02000000 ef010204", "+239.1.2.3 +239.1.2.4"},
		{"cut short", "22000000 00000003 02000000 ef010203 01000002 ef010204 c0000201", "+239.1.2.3"},
		{"an unknown record", "22000000 00000001 09000000 ef010203", ""},
		{"a routers' group", "16000000 e0000009", ""},
		{"no group", "16000000 c0000201", ""},
		{"a query", "110a0000 ef010203", ""},
	} {
		var got []string
		for _, one := range parseReport(packetOf(unix.IPPROTO_IGMP, fromHex(t, c.message))) {
			got = append(got, fmt.Sprint(map[bool]string{true: "+", false: "-"}[one.joined], one.group))
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}

func TestDamagedReportsGiveOnlyCarriedGroups(t *testing.T) {
	random, found := rand.New(rand.NewPCG(24, 1)), 0
	whole := packetOf(unix.IPPROTO_IGMP, fromHex(t, "22000000 00000002 05000001 e8010101 c0000201 04000000 e00000fb"))
	for range 20000 {
		frame := slices.Clone(whole)
		for range random.IntN(4) {
			frame[random.IntN(len(frame))] = byte(random.Uint32())
		}
		packet, isWhole := parsePacket(frame[:len(frame)-random.IntN(2)*random.IntN(len(frame))])
		if !isWhole {
			continue
		}
		for _, one := range parseReport(packet) {
			found++
			if !isCarried(one.group) {
				t.Fatalf("%x gave %s", frame, one.group)
			}
		}
	}
	if found == 0 {
		t.Error("no report got through")
	}
}

func TestQuery(t *testing.T) {
	wanted := fromHex(t, "46c00024 00000000 010239e8 0a2a0001 e0000001 94040000 110aec78 00000000 027d0000")
	if got := newQuery(address("10.42.0.1"), netip.IPv4Unspecified()); !bytes.Equal(got, wanted) {
		t.Errorf("got %x", got)
	}
	if got := newQuery(address("10.42.0.1"), address("239.1.2.3")).destination(); got != address("239.1.2.3") {
		t.Errorf("a group's query goes to %s", got)
	}
}

func TestFragmentsOfFragmentsMakeUpTheDatagram(t *testing.T) {
	random := rand.New(rand.NewPCG(24, 2))
	for range 300 {
		payload := make([]byte, 1+random.IntN(9000))
		for i := range payload {
			payload[i] = byte(random.Uint32())
		}
		lanMTU, podMTU := 576+random.IntN(9000), 576+random.IntN(1000)
		var joined []byte
		for first := range packetOf(unix.IPPROTO_UDP, payload).fragments(lanMTU) {
			for piece := range first.fragments(podMTU) {
				wanted := uint16(len(joined) / fragmentUnit)
				joined = append(joined, piece.payload()...)
				if len(joined) < len(payload) {
					wanted |= moreFragments
				}
				parsed, _ := parsePacket(piece)
				if len(piece) > podMTU || len(parsed) != len(piece) || checksum(piece[:piece.headerSize()]) != 0 ||
					binary.BigEndian.Uint16(piece[fragmentAt:]) != wanted {
					t.Fatalf("%d bytes at MTUs of %d and %d: a piece has the header %x",
						len(payload), lanMTU, podMTU, piece[:piece.headerSize()])
				}
			}
		}
		if !bytes.Equal(joined, payload) {
			t.Fatalf("%d bytes at MTUs of %d and %d came out changed", len(payload), lanMTU, podMTU)
		}
	}
}
