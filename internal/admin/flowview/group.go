package flowview

import (
	"cmp"
	"net/netip"
	"slices"

	"knarr/internal/protocol/flow"
)

// Grouping says what a row stands for.
type Grouping string

// The groupings.
const (
	ByConnection Grouping = "connection"
	ByPod        Grouping = "pod"
	ByService    Grouping = "service"
)

// groupKey has the fields that the connections of a sum share.
type groupKey struct {
	protocol            flow.Protocol
	source, destination flow.End
	service             string
	verdict             flow.Verdict
}

// Arrange sums the rows if the grouping says so, and puts those with the most bytes first.
func (g Grouping) Arrange(rows []Row) []Row {
	if g != ByConnection {
		rows = g.sum(rows)
	}
	slices.SortStableFunc(rows, func(a, b Row) int {
		return cmp.Compare(b.Sent.Bytes+b.Received.Bytes, a.Sent.Bytes+a.Received.Bytes)
	})
	return rows
}

func (g Grouping) sum(rows []Row) []Row {
	sums, places := []Row{}, map[groupKey]int{}
	for _, row := range rows {
		k := groupKey{protocol: row.Protocol, service: row.Service, verdict: row.Verdict}
		if g == ByPod {
			k.source, k.destination = byName(row.Source), byName(row.Destination)
			k.source.Port = 0
		} else if row.Service == "" {
			continue
		}
		if _, found := places[k]; !found {
			places[k] = len(sums)
			sums = append(sums, Row{Flow: flow.Flow{
				Protocol: k.protocol, Source: k.source, Destination: k.destination,
				Service: k.service, Verdict: k.verdict, Start: row.Start,
			}})
		}
		sums[places[k]].add(row)
	}
	return sums
}

// byName drops the address of a pod or a node, which may have several.
func byName(end flow.End) flow.End {
	if end.Pod != "" || end.Node != "" {
		end.IP = netip.Addr{}
	}
	return end
}

func (r *Row) add(one Row) {
	r.Connections++
	r.Sent, r.Received = r.Sent.Plus(one.Sent), r.Received.Plus(one.Received)
	if one.Start.Before(r.Start) {
		r.Start = one.Start
	}
	if one.LastActive.After(r.LastActive) {
		r.LastActive = one.LastActive
	}
	r.SeenBy = append(r.SeenBy, one.SeenBy...)
	slices.Sort(r.SeenBy)
	r.SeenBy = slices.Compact(r.SeenBy)
}
