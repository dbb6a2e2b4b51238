package status

import (
	"knarr/internal/host"
	"knarr/internal/options"
)

// lowMemory is where the API begins to refuse writes of a megabyte or two.
const lowMemory = 32 << 20

func (s *survey) memory() {
	if !s.State.Running {
		return
	}
	memory := host.MemoryOf(s.State.PID)
	effect := ", so everything on this host may be slow"
	if s.Role == options.Server {
		effect += ", and the API slows or refuses large writes"
	}
	if memory.Spare() < lowMemory {
		s.Warn("memory", "only "+memory.String()+effect, host.MemoryCure)
	}
}
