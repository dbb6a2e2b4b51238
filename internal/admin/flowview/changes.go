package flowview

import "knarr/internal/protocol/flow"

// Changes picks from one list after another the rows that are new, or whose counts, state or verdict have changed.
type Changes struct{ last map[fingerprint]bool }

type fingerprint struct {
	groupKey
	state   flow.State
	traffic flow.Traffic
	start   int64
}

// Next returns all rows the first time.
func (c *Changes) Next(rows []Row) (changed []Row) {
	current := make(map[fingerprint]bool, len(rows))
	for _, row := range rows {
		k := groupKey{row.Protocol, row.Source, row.Destination, row.Service, row.Verdict}
		mark := fingerprint{k, row.State, row.Traffic, row.Start.UnixNano()}
		if !c.last[mark] {
			changed = append(changed, row)
		}
		current[mark] = true
	}
	c.last = current
	return changed
}
