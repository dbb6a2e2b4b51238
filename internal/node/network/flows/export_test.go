package flows

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"testing"
	"time"

	"knarr/internal/node/network/conntrack"
)

func TestTimeouts(t *testing.T) {
	n := newNode(t)
	entry, begun := n.connect("10.42.0.2:1", "10.42.1.3:80", "10.42.1.3:80"), n.now
	var got []string
	for second := 5; second <= 150; second += 5 {
		if second <= 70 || second == 140 {
			talk(entry, 100)
		}
		entry.Closed = second >= 140
		n.records = nil
		n.pollAfter(5 * time.Second)
		if len(n.records) > 0 {
			r := n.records[0]
			got = append(got, fmt.Sprintf("%ds: reason %d, %s to %s, %d and %d bytes",
				second, r.Reason, r.Start.Sub(begun), r.End.Sub(begun), r.Bytes, n.records[1].Bytes))
		}
	}
	want := []string{
		"60s: reason 2, 0s to 1m0s, 1300 and 2600 bytes",
		"85s: reason 1, 1m0s to 1m10s, 200 and 400 bytes",
		"140s: reason 3, 2m15s to 2m20s, 100 and 200 bytes",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

// TestEachByteIsExportedOnce mixes traffic with restarts, a full queue, repeated events and dumps that miss entries.
func TestEachByteIsExportedOnce(t *testing.T) {
	for seed := range uint64(10) {
		random, n := rand.New(rand.NewPCG(seed, 1)), newNode(t)
		var total uint64
		for range 300 {
			n.full = random.IntN(4) == 0
			switch action, i := random.IntN(10), random.IntN(max(1, len(n.table))); {
			case action < 2 || len(n.table) == 0:
				// They all have the same addresses.
				n.connect("10.42.0.2:1", "10.42.1.3:80", "10.42.1.3:80")
				total += 300
			case action < 5:
				talk(n.table[i], 7)
				total += 21
			case action < 7:
				n.pollAfter(time.Duration(1+random.IntN(10)) * time.Second)
			case action < 8:
				for range 1 + random.IntN(2) {
					n.end(n.table[i], n.now)
				}
				n.table = slices.Delete(n.table, i, i+1)
			case action < 9:
				whole := n.table
				n.table = slices.Delete(slices.Clone(whole), i, i+1)
				n.pollAfter(time.Second)
				n.pollAfter(3 * time.Second)
				n.table = whole
				n.pollAfter(time.Second)
			default:
				// What has left the kernel and not yet the node would be lost.
				n.full = false
				n.pollAfter(time.Second)
				n.restart()
			}
		}
		n.full = false
		n.pollAfter(time.Second)
		n.pollAfter(time.Minute)
		if got := n.exportedBytes(); got != total {
			t.Errorf("seed %d: %d of %d bytes were exported", seed, got, total)
		}
	}
}

func TestWithoutALedgerOnlyNewTrafficIsExported(t *testing.T) {
	n := newNode(t)
	entry := n.connect("10.42.0.2:1", "10.42.1.3:80", "10.42.1.3:80")
	n.must(os.WriteFile(n.ledger, []byte("damaged"), 0o600))
	n.restart()
	n.restart()
	talk(entry, 1)
	n.pollAfter(time.Minute)
	if got := n.exportedBytes(); got != 3 {
		t.Errorf("%d bytes were exported", got)
	}
}

func TestCountersThatAreResetCountOn(t *testing.T) {
	n := newNode(t)
	entry := n.connect("10.42.0.2:1", "10.42.1.3:80", "10.42.1.3:80")
	n.pollAfter(time.Minute)
	entry.Sent.Bytes, entry.Received.Bytes, entry.Closed = 1, 2, true
	n.pollAfter(time.Second)
	if got := n.exportedBytes(); got != 303 {
		t.Errorf("%d bytes were exported", got)
	}
}

func TestMemoryIsBoundedAndNothingIsLostToTheBounds(t *testing.T) {
	const count = maxOpen + 10
	n := newNode(t)
	for range count {
		n.connect("10.42.0.2:1", "10.42.1.3:80", "10.42.1.3:80")
	}
	if untracked := n.pollAfter(time.Second); untracked != 10 || len(n.open) != maxOpen {
		t.Errorf("it follows %d connections, and not %d", len(n.open), untracked)
	}
	var gone []*conntrack.Entry
	gone, n.table = n.table, nil
	// The poll comes before the events.
	n.pollAfter(time.Second)
	for _, entry := range gone {
		n.end(entry, n.now)
	}
	n.pollAfter(time.Second)
	if got := n.exportedBytes(); got != 300*count || len(n.open) != 0 || len(n.ended.byKey) != maxRecent {
		t.Errorf("%d bytes were exported, and %d and %d connections are kept", got, len(n.open), len(n.ended.byKey))
	}
	n.full = true
	n.end(n.connect("10.42.0.2:1", "10.42.1.3:80", "10.42.1.3:80"), n.now)
	n.table = nil
	n.pollAfter(recentTime)
	if dropped := n.export.takeDropped(); dropped != 1 || len(n.ended.byKey) != 0 {
		t.Errorf("it has dropped %d connections, and keeps %d", dropped, len(n.ended.byKey))
	}
}
