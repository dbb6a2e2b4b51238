package conntrack

import (
	"encoding/binary"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"

	"github.com/mdlayher/netlink"

	"knarr/internal/protocol/flow"
)

// attribute takes the kernel's numbers, and not this package's names for them.
func attribute(kind uint16, parts ...[]byte) []byte {
	data, err := netlink.MarshalAttributes([]netlink.Attribute{{Type: kind, Data: slices.Concat(parts...)}})
	if err != nil {
		panic(err)
	}
	return data
}

func nested(kind uint16, parts ...[]byte) []byte { return attribute(kind|netlink.Nested, parts...) }

func long(n uint64) []byte { return binary.BigEndian.AppendUint64(nil, n) }

func throughService() []byte {
	return slices.Concat(make([]byte, 4),
		nested(1, nested(1, attribute(1, []byte{10, 42, 0, 2}), attribute(2, []byte{10, 43, 0, 9})),
			nested(2, attribute(1, []byte{6}), attribute(2, []byte{1, 0}), attribute(3, []byte{0, 80}))),
		nested(2, nested(1, attribute(1, []byte{10, 42, 1, 3}), attribute(2, []byte{10, 42, 0, 2})),
			nested(2, attribute(1, []byte{6}), attribute(2, []byte{0, 81}), attribute(3, []byte{1, 0}))),
		attribute(3, []byte{0, 0, 0, 2}), attribute(12, []byte{0, 0, 0, 7}),
		nested(4, nested(1, attribute(1, []byte{7}))),
		nested(9, attribute(1, long(3)), attribute(2, long(1<<40))),
		nested(10, attribute(1, long(2)), attribute(2, long(90))),
		nested(20, attribute(1, long(1234)), attribute(2, long(9999))))
}

func TestDecode(t *testing.T) {
	at := netip.MustParseAddrPort
	a, b := netip.MustParseAddr("fd42::2").AsSlice(), netip.MustParseAddr("fd42::3").AsSlice()
	ping := nested(2, attribute(1, []byte{58}), attribute(7, []byte{0, 5}), attribute(8, []byte{128}))
	for message, want := range map[string]Entry{
		string(throughService()): {
			ID: 7, Start: 1234, Protocol: flow.TCP, Answered: true, Closed: true,
			Original: Tuple{at("10.42.0.2:256"), at("10.43.0.9:80")},
			Reply:    Tuple{at("10.42.1.3:81"), at("10.42.0.2:256")},
			Traffic: flow.Traffic{
				Sent: flow.Counts{Packets: 3, Bytes: 1 << 40}, Received: flow.Counts{Packets: 2, Bytes: 90},
			},
		},
		string(slices.Concat(make([]byte, 4), attribute(3, []byte{0, 0, 2, 0}),
			nested(1, nested(1, attribute(3, a), attribute(4, b)), ping),
			nested(2, nested(1, attribute(3, b), attribute(4, a)), ping))): {
			Protocol: flow.ICMPv6, dying: true,
			Original: Tuple{at("[fd42::2]:5"), at("[fd42::3]:0")}, Reply: Tuple{at("[fd42::3]:0"), at("[fd42::2]:5")},
		},
	} {
		var got Entry
		if !got.decode([]byte(message)) || got != want {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
}

func TestDamagedMessagesGiveWholeAddressesOrNothing(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 5000 {
		message := throughService()
		for range random.IntN(4) {
			message[random.IntN(len(message))] = byte(random.Uint32())
		}
		var entry Entry
		if entry.decode(message[:random.IntN(len(message)+1)]) && !entry.Reply.To.IsValid() {
			t.Fatalf("got %+v", entry)
		}
	}
}
