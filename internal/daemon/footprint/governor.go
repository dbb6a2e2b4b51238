// Package footprint fits a process's use of memory and cores to its load, and to the memory that is free.
package footprint

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"time"

	"knarr/internal/base/retry"
	"knarr/internal/host"
)

const (
	sampleInterval, drowsyInterval = 250 * time.Millisecond, time.Second
	// A start is heavy, but what it makes stays. It ends at the first rest, or past what any start allocates.
	startingGCPercent, startBytes = 25, 640 << 20
	// A heap that has had this much room is worth two collections to shrink.
	roomyGCPercent = 75
)

// Process is what Govern needs to know.
type Process struct {
	// StartsPods keeps its timers exact, since pods would inherit lax ones for good.
	StartsPods bool
	// Drowsy marks one that no client waits for, whose load is sampled less often while it rests.
	Drowsy bool
	// OnMemory hears of each look at the host's memory. Every collection is followed by one.
	OnMemory func(host.Memory)
}

// Govern runs the process on one core with a tight heap while it rests, and with all cores and room
// to grow while it is busy. GOGC, GOMEMLIMIT and GOMAXPROCS in the environment stand. It returns when ctx ends.
func Govern(ctx context.Context, process Process) {
	setsHeap := os.Getenv("GOGC") == "" && os.Getenv("GOMEMLIMIT") == ""
	percent, highest, started := 0, 0, false
	slack := timerSlack{}
	if !process.StartsPods {
		slack = newTimerSlack()
	}
	load, last := startingLoad(), measure()
	for interval := time.Duration(0); retry.Pause(ctx, interval); {
		now, wasResting := measure(), load.resting
		load, interval = load.after(last, now), sampleInterval
		if load.resting != wasResting {
			setResting(load.resting, slack)
		}
		if load.resting && process.Drowsy {
			interval = drowsyInterval
		}
		shrink := load.resting && (!started || highest >= roomyGCPercent)
		started = started || load.resting || now.allocated > startBytes
		wanted := startingGCPercent
		if started {
			wanted = load.gcPercent()
		}
		if now.collections != last.collections || setsHeap && wanted > percent {
			memory := host.MemoryOf(os.Getpid())
			process.OnMemory(memory)
			shrink = shrink || now.hoards(memory)
			wanted = min(wanted, now.affordablePercent(memory))
		}
		if setsHeap && wanted != percent {
			percent, highest = wanted, max(highest, wanted)
			debug.SetGCPercent(percent)
		}
		if setsHeap && shrink {
			// Pools are emptied only by the second collection.
			runtime.GC()
			debug.FreeOSMemory()
			highest, now = 0, measure()
		}
		last = now
	}
}

// setResting matters because waking threads for timers is most of what an idle process costs.
func setResting(resting bool, slack timerSlack) {
	switch {
	case os.Getenv("GOMAXPROCS") != "":
	case resting:
		runtime.GOMAXPROCS(1)
	default:
		runtime.SetDefaultGOMAXPROCS()
	}
	if resting {
		slack.widen()
	} else {
		slack.restore()
	}
}
