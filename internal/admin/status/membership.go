package status

import (
	"knarr/internal/host/runstate"
	"knarr/internal/options"
)

// membership fails a host that is staying out, and reports whether it still has an API.
func (s *survey) membership() (hasAPI bool) {
	if !runstate.NodeDeleted.IsSet() {
		return true
	}
	s.Fail("membership", runstate.WhyOut(s.State.NodeName), "to join again with a valid token: "+s.restartStep())
	return s.Role == options.Server && !runstate.ServerRemoved.IsSet()
}
