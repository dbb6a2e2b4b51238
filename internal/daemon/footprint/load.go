package footprint

import "time"

const (
	// A quiet process allocates less than quietBytes in a sample, and runs for less than quietCPU.
	quietBytes = 1 << 19
	quietCPU   = sampleInterval / 5
	// A backlog of this many quiet samples' worth makes it busy, and takes as many idle ones to clear.
	busyBacklog = 32
	// Up to moderateBytes in a sample, a tight heap takes about a tenth of a core, whatever its size.
	moderateBytes = 4 << 20
	// Rolling out an application builds half this backlog; a flood of writes builds it in two samples.
	heavyBacklog = 8
)

type load struct{ busy, heavy bucket }

func startingLoad() load { return load{busy: bucket{backlog: busyBacklog, on: true}} }

func (l load) after(allocated int64, cpu time.Duration) load {
	return load{
		busy:  l.busy.after(max(float64(allocated)/quietBytes, float64(cpu)/float64(quietCPU)), busyBacklog),
		heavy: l.heavy.after(float64(allocated)/moderateBytes, heavyBacklog),
	}
}

func (l load) wantsRoom(hasWatchCache bool) bool { return l.heavy.on || l.busy.on && !hasWatchCache }

// bucket leaks one unit of work a sample. It is on from when it is full until it is
// empty, so that a brief job does not turn it on and a pause does not turn it off.
type bucket struct {
	backlog float64
	on      bool
}

func (b bucket) after(work, size float64) bucket {
	b.backlog = min(max(b.backlog+work-1, 0), size)
	b.on = b.backlog == size || b.on && b.backlog > 0
	return b
}
