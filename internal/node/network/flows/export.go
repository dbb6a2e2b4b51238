package flows

import (
	"time"

	"knarr/internal/node/network/conntrack"
	"knarr/internal/node/network/ipfix"
	"knarr/internal/protocol/flow"
	"knarr/pkg/daemons/config"
)

// recordQueue is an ipfix.Exporter.
type recordQueue interface {
	Offer([]ipfix.Record) bool
	Flush()
}

// export decides when a connection's new traffic becomes records. No packet goes into two of them.
type export struct {
	options config.FlowOptions
	queue   recordQueue
	path    string
	// earlier is what the last run had exported, of the connections that this run has not met yet.
	earlier ledger
	// unknownPast says that there was no ledger, and begun is when this run met its first connection.
	unknownPast bool
	begun       time.Time
	// unsaved says that the ledger's file is out of date.
	unsaved bool
	dropped int
}

func newExport(options config.FlowOptions, queue recordQueue, ledgerPath string) *export {
	earlier, found := readLedger(ledgerPath)
	return &export{options: options, queue: queue, path: ledgerPath, earlier: earlier, unknownPast: !found, unsaved: true}
}

// remembers reports whether the last run exported a part of the connection. The export may be nil.
func (e *export) remembers(k key) bool {
	if e == nil {
		return false
	}
	_, found := e.earlier[k]
	return found
}

// resume marks what an earlier run has exported of a connection, or may have.
func (e *export) resume(c *connection, entry *conntrack.Entry, now time.Time) {
	e.begin(now)
	k := keyOf(entry)
	exported, found := e.earlier[k]
	delete(e.earlier, k)
	if !found && e.unknownPast && !c.Start.After(e.begun) {
		exported, e.unsaved = entry.Traffic, true
	}
	c.Traffic, c.exported = exported, exported
}

func (e *export) begin(now time.Time) {
	if e.begun.IsZero() {
		e.begun = now
	}
}

// sendDue follows each poll. It saves the ledger before it lets a record go, so a crash can lose one but not repeat it.
func (e *export) sendDue(t *tracker, now time.Time) error {
	e.begin(now)
	if t.polls == 0 {
		// A ledger of a part of the table would have the rest exported again.
		return nil
	}
	defer e.queue.Flush()
	for c := range t.connections {
		if reason, due := e.due(c, now); due && e.offer(c, reason) {
			e.unsaved = true
		}
	}
	// The rest ended while knarr was stopped.
	if now.Sub(e.begun) >= recentTime {
		e.earlier = nil
	}
	if !e.unsaved {
		return nil
	}
	e.unsaved = false
	return writeLedger(e.path, t.open)
}

// sendLast is for a connection that is being forgotten.
func (e *export) sendLast(c *connection) {
	switch {
	case !c.hasNews():
	case e.offer(c, ipfix.EndOfFlow):
		e.queue.Flush()
	default:
		e.dropped++
	}
}

// takeDropped counts the connections since the last call whose last records found no room.
func (e *export) takeDropped() (count int) {
	count, e.dropped = e.dropped, 0
	return count
}

func (c *connection) hasNews() bool {
	return c.Traffic != c.exported && (!c.relayed || c.Verdict == flow.Denied)
}

func (e *export) due(c *connection, now time.Time) (reason ipfix.EndReason, due bool) {
	switch {
	case !c.hasNews():
		return 0, false
	case c.finished:
		return ipfix.EndOfFlow, true
	case now.Sub(c.LastActive) >= e.options.IdleTimeout:
		return ipfix.IdleTimeout, true
	}
	return ipfix.ActiveTimeout, now.Sub(c.unexportedSince) >= e.options.ActiveTimeout
}

// offer leaves the traffic for a later record if the queue is full.
func (e *export) offer(c *connection, reason ipfix.EndReason) bool {
	sent := ipfix.Record{
		Protocol: c.Protocol, From: c.Source, To: c.Destination, Counts: c.Sent.Since(c.exported.Sent),
		Start: c.unexportedSince, End: c.LastActive, Reason: reason, Denied: c.Verdict == flow.Denied,
	}
	if c.Service != "" {
		sent.Service, sent.ServiceAddress = c.Service+":"+c.ServicePort, c.Asked()
	}
	received := sent
	received.From, received.To, received.Counts = sent.To, sent.From, c.Received.Since(c.exported.Received)
	records := make([]ipfix.Record, 0, 2)
	for _, record := range []ipfix.Record{sent, received} {
		if record.Counts != (flow.Counts{}) {
			records = append(records, record)
		}
	}
	taken := e.queue.Offer(records)
	if taken {
		c.exported = c.Traffic
	}
	return taken
}
