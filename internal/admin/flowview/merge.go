package flowview

import (
	"cmp"
	"net/netip"
	"slices"

	"knarr/internal/protocol/flow"
)

// hop is one node's sighting, linked to those of the same connection on the nodes before and after it.
type hop struct {
	*flow.Sighting
	node           string
	previous, next *hop
}

// wire has the addresses of a connection's first packet at one point of its way.
type wire struct {
	protocol flow.Protocol
	from, to netip.AddrPort
}

func (h *hop) arrives() wire { return wire{h.Protocol, h.Source.Address(), h.Asked()} }

func (h *hop) leaves() wire {
	return wire{h.Protocol, cmp.Or(h.Masquerade, h.Source.Address()), h.Destination.Address()}
}

// merge makes one row of each connection: what leaves one node with certain addresses arrives at the next with
// the same. If several connections had them in turn, it pairs the newest first, so the nodes' clocks need not agree.
func merge(hops []*hop) []Row {
	slices.SortStableFunc(hops, func(a, b *hop) int { return b.Start.Compare(a.Start) })
	arrivals := map[wire][]*hop{}
	for _, h := range hops {
		if !h.Local {
			arrivals[h.arrives()] = append(arrivals[h.arrives()], h)
		}
	}
	for _, local := range []bool{true, false} {
		for _, h := range hops {
			if h.Local != local || h.Verdict == flow.Denied {
				continue
			}
			candidates := arrivals[h.leaves()]
			if i := slices.IndexFunc(candidates, h.canPrecede); i >= 0 {
				h.next, candidates[i].previous = candidates[i], h
			}
		}
	}
	rows := []Row{}
	for _, h := range hops {
		if h.previous == nil {
			rows = append(rows, h.row())
		}
	}
	return rows
}

func (h *hop) canPrecede(next *hop) bool {
	// A connection whose first packet was denied may have got through with a later one.
	if next.previous != nil || next.node == h.node || next.Verdict == flow.Denied && h.State != flow.Unanswered {
		return false
	}
	// A packet does not arrive twice at a node with the same addresses. This also rules out a circle.
	for earlier := h.previous; earlier != nil; earlier = earlier.previous {
		if earlier.node == next.node && earlier.arrives() == next.arrives() {
			return false
		}
	}
	return true
}

// row takes the source and the counts from the first node, and the destination and the verdict from the last.
func (h *hop) row() Row {
	row := Row{Flow: h.Flow, SeenBy: []string{h.node}}
	for later := h.next; later != nil; later = later.next {
		row.SeenBy = append(row.SeenBy, later.node)
		if later.Destination.Address() != row.Destination.Address() {
			row.Via, row.Destination = h.Asked(), later.Destination
		}
		row.Destination.Pod = cmp.Or(later.Destination.Pod, row.Destination.Pod)
		if row.Service == "" {
			row.Service, row.ServicePort = later.Service, later.ServicePort
		}
		if row.Traffic == (flow.Traffic{}) {
			row.Traffic = later.Traffic
		}
		if later.Verdict == flow.Denied {
			row.Verdict, row.Denial, row.State = flow.Denied, later.Denial, ""
		}
	}
	return row
}
