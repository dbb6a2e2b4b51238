package flows

import (
	"time"

	"knarr/internal/node/network/conntrack"
	"knarr/internal/protocol/flow"
)

// key tells a connection from a later one with the same addresses, and stays the same across restarts.
type key struct {
	start int64
	id    uint32
	// port keeps connections apart whose ids collide, where the kernel gives no start.
	port uint16
}

func keyOf(entry *conntrack.Entry) key { return key{entry.Start, entry.ID, entry.Original.From.Port()} }

type connection struct {
	flow.Sighting
	// exported is the part of the traffic that has gone into records. The rest began at unexportedSince.
	exported        flow.Traffic
	unexportedSince time.Time
	firstSeen       time.Time
	// lastPoll is the number of the last poll that found it, and missingSince the time of the next.
	lastPoll     uint64
	missingSince time.Time
	// finished says that no more packets are expected.
	finished bool
	// named says that waiting will bring no more names.
	named bool
	// relayed says that it passed another node first, which exports it.
	relayed bool
}

func newConnection(entry *conntrack.Entry, now time.Time) *connection {
	c := &connection{firstSeen: now}
	c.Protocol, c.Verdict = entry.Protocol, flow.Allowed
	c.Source, c.Destination = flow.EndAt(entry.Original.From), flow.EndAt(entry.Reply.From)
	if entry.Original.To != entry.Reply.From {
		c.Via = entry.Original.To
	}
	if entry.Reply.To != entry.Original.From {
		c.Masquerade = entry.Reply.To
	}
	c.Start = now
	if entry.Start != 0 {
		c.Start = time.Unix(0, entry.Start)
	}
	c.LastActive, c.unexportedSince = c.Start, c.Start
	return c
}

// update takes the kernel's present view. previous is the last time at which the connection could have been read.
func (c *connection) update(entry *conntrack.Entry, previous, now time.Time) {
	c.finished = entry.Closed
	switch {
	case !entry.Answered && entry.Received.Packets == 0:
		c.State = flow.Unanswered
	case entry.Closed:
		c.State = flow.Closed
	default:
		c.State = flow.Open
	}
	if isBelow(entry.Sent, c.Sent) || isBelow(entry.Received, c.Received) {
		// Another program has reset the counters.
		c.Traffic, c.exported = flow.Traffic{}, flow.Traffic{}
	}
	c.count(entry.Traffic, previous, now)
}

func isBelow(counts, earlier flow.Counts) bool {
	return counts.Packets < earlier.Packets || counts.Bytes < earlier.Bytes
}

// count takes the totals, whose new packets came between the two times.
func (c *connection) count(totals flow.Traffic, from, to time.Time) {
	if totals == c.Traffic {
		return
	}
	if c.exported == c.Traffic && c.exported != (flow.Traffic{}) {
		c.unexportedSince = latest(from, c.LastActive)
	}
	c.Traffic, c.LastActive = totals, latest(to, c.LastActive)
}

func (c *connection) finish() {
	c.finished = true
	if c.State == flow.Open {
		c.State = flow.Closed
	}
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
