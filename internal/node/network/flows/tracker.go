package flows

import (
	"time"

	"knarr/internal/node/network/conntrack"
	"knarr/internal/node/network/netpol"
	"knarr/internal/protocol/flow"
)

const (
	// maxOpen bounds the connections that are followed in the kernel's table.
	maxOpen = 65536
	// eventTime is how long a connection that has left the table waits for the event with its final counts.
	eventTime = 2 * time.Second
	// namingTime is how long a connection's pods and Service may take to show in the API.
	namingTime = time.Minute
)

// tracker turns the kernel's entries and the policies' denials into connections with names.
type tracker struct {
	names *directory
	// export is nil without a collector.
	export *export

	open   map[key]*connection
	ended  *recent[key]
	denied *recent[denialKey]
	// polls counts those that have succeeded, and polledAt is the time of the last.
	polls    uint64
	polledAt time.Time
}

// denialKey has the pods' names, since an address may pass to another pod.
type denialKey struct {
	protocol            flow.Protocol
	source, destination flow.End
	direction           string
}

func newTracker(names *directory) *tracker {
	t := &tracker{names: names, open: map[key]*connection{}}
	leaving := func(c *connection) {
		if t.export != nil {
			t.export.sendLast(c)
		}
	}
	t.ended, t.denied = newRecent[key](leaving), newRecent[denialKey](leaving)
	return t
}

// poll reads the whole table, and counts the connections for which there was no room.
func (t *tracker) poll(dump func(func(*conntrack.Entry)) error, now time.Time) (untracked int, err error) {
	err = dump(func(entry *conntrack.Entry) {
		k := keyOf(entry)
		c := t.open[k]
		if c == nil {
			if !t.names.concerns(entry) {
				return
			}
			if len(t.open) >= maxOpen && !t.export.remembers(k) {
				untracked++
				return
			}
			c = t.reopen(k)
			if c == nil {
				c = t.adopt(entry, now)
			}
			t.open[k] = c
		}
		c.lastPoll, c.missingSince = t.polls+1, time.Time{}
		c.update(entry, t.polledAt, now)
	})
	if err == nil {
		t.polls, t.polledAt = t.polls+1, now
		t.endMissing(now)
	}
	t.ended.expire(now)
	t.denied.expire(now)
	t.names.pods.expire(now)
	for c := range t.connections {
		t.name(c, now)
	}
	return untracked, err
}

// reopen returns a connection that was taken for ended, if any. A dump can miss an entry while the table changes.
func (t *tracker) reopen(k key) *connection {
	c := t.ended.take(k)
	if c != nil && t.export != nil {
		t.export.unsaved = true
	}
	return c
}

func (t *tracker) adopt(entry *conntrack.Entry, now time.Time) *connection {
	c := newConnection(entry, now)
	if t.export != nil {
		t.export.resume(c, entry, now)
	}
	return c
}

func (t *tracker) name(c *connection, now time.Time) {
	if !c.named {
		synced := t.names.synced()
		complete := t.names.describe(c)
		c.named = synced && (complete || now.Sub(c.firstSeen) >= namingTime)
	}
}

func (t *tracker) endMissing(now time.Time) {
	for k, c := range t.open {
		switch {
		case c.lastPoll == t.polls:
		case c.missingSince.IsZero():
			c.missingSince = now
		case now.Sub(c.missingSince) >= eventTime:
			c.finish()
			delete(t.open, k)
			t.ended.add(k, c)
		}
	}
}

// end takes a connection that the kernel has forgotten, which no poll may have seen.
func (t *tracker) end(entry *conntrack.Entry, now time.Time) {
	k := keyOf(entry)
	c, repeated := t.ended.byKey[k]
	if !repeated {
		c = t.open[k]
		if c == nil {
			if !t.names.concerns(entry) {
				return
			}
			c = t.adopt(entry, now)
			t.name(c, now)
		}
		delete(t.open, k)
		t.ended.add(k, c)
	}
	c.update(entry, t.polledAt, now)
	c.missingSince = now
	c.finish()
}

// deny takes one packet.
func (t *tracker) deny(packet netpol.Denial, now time.Time) {
	fresh := &connection{firstSeen: now, unexportedSince: now}
	fresh.Flow = flow.Flow{
		Protocol: packet.Protocol, Source: flow.EndAt(packet.From), Destination: flow.EndAt(packet.To),
		Verdict: flow.Denied, Start: now,
	}
	t.name(fresh, now)
	k := denialKey{fresh.Protocol, fresh.Source, fresh.Destination, packet.Direction}
	c := t.denied.byKey[k]
	if c == nil {
		c = fresh
		t.denied.add(k, c)
	}
	c.Denial = &packet.Denial
	c.count(flow.Traffic{Sent: c.Sent.Plus(flow.Counts{Packets: 1, Bytes: packet.Bytes})}, now, now)
}

func (t *tracker) connections(yield func(*connection) bool) {
	for _, c := range t.open {
		if !yield(c) {
			return
		}
	}
	if t.ended.each(yield) {
		t.denied.each(yield)
	}
}

func (t *tracker) sightings(yield func(*flow.Sighting) bool) {
	t.connections(func(c *connection) bool { return yield(&c.Sighting) })
}
