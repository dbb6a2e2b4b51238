package footprint

import "time"

const (
	// A quiet process allocates less than quietBytes in a sample, and runs for less than quietCPU.
	quietBytes = 1 << 19
	quietCPU   = sampleInterval / 5
	// A backlog of this many quiet samples' worth makes it busy, and takes as many idle ones to clear.
	busyBacklog = 32
)

// load is a leaky bucket, so that a brief job does not wake the process and a pause does not put it to sleep.
type load struct {
	backlog float64
	busy    bool
}

func startingLoad() load { return load{backlog: busyBacklog, busy: true} }

func (l load) after(allocated int64, cpu time.Duration) load {
	work := max(float64(allocated)/quietBytes, float64(cpu)/float64(quietCPU))
	l.backlog = min(max(l.backlog+work-1, 0), busyBacklog)
	l.busy = l.backlog == busyBacklog || l.busy && l.backlog > 0
	return l
}
