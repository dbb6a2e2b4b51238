// Package footprint fits a process's use of memory and cores to its load.
package footprint

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"syscall"
	"time"

	"knarr/internal/retry"
)

const (
	sampleInterval = 500 * time.Millisecond
	// quietGCPercent costs little, because a quiet process makes little garbage.
	quietGCPercent = 15
	// A busy process gets Go's default, or more while that leaves its heap less room than this share of the host's memory.
	busyGCPercent, maxGCPercent, roomShare = 100, 200, 16
	// On a host with less than smallHost, growth would push the programs themselves out of memory.
	smallHost, smallGCPercent = 1 << 30, 40
)

// Govern runs the process on one core with a tight heap while it is quiet, and
// with all cores and room to grow while it is busy. GOGC, GOMEMLIMIT and
// GOMAXPROCS in the environment stand. It returns when ctx ends.
func Govern(ctx context.Context, hostMemory int64) {
	g := governor{
		hostMemory: hostMemory,
		setsHeap:   os.Getenv("GOGC") == "" && os.Getenv("GOMEMLIMIT") == "",
		setsCores:  os.Getenv("GOMAXPROCS") == "",
	}
	load, last := startingLoad(), measure()
	g.makeRoom(last.live)
	for started := false; retry.Pause(ctx, sampleInterval); {
		now, wasBusy := measure(), load.busy
		load = load.after(now.allocated-last.allocated, now.cpu-last.cpu)
		switch last = now; {
		case load.busy:
			g.makeRoom(now.live)
		case wasBusy:
			g.tighten()
			if !started {
				started = true
				unmapProgram()
			}
			last = measure()
		}
	}
}

type governor struct {
	hostMemory          int64
	setsHeap, setsCores bool
	// percent is 0 while the process is quiet.
	percent int
}

func (g *governor) makeRoom(live int64) {
	if g.setsCores && g.percent == 0 {
		runtime.SetDefaultGOMAXPROCS()
	}
	if percent := busyPercent(live, g.hostMemory); percent != g.percent {
		if g.percent = percent; g.setsHeap {
			debug.SetGCPercent(percent)
		}
	}
}

func busyPercent(live, hostMemory int64) int {
	if hostMemory < smallHost {
		return smallGCPercent
	}
	const step = 25
	wanted := 100 * min(hostMemory/roomShare, 256<<20) / max(live, 1)
	return int(min(max(wanted/step*step, busyGCPercent), maxGCPercent))
}

func (g *governor) tighten() {
	g.percent = 0
	// Waking a second thread for each timer is most of what an idle process costs.
	if g.setsCores {
		runtime.GOMAXPROCS(1)
	}
	if g.setsHeap {
		debug.SetGCPercent(quietGCPercent)
		// Pools are emptied only by the second collection.
		runtime.GC()
		debug.FreeOSMemory()
	}
}

type usage struct {
	allocated, live int64
	cpu             time.Duration
}

func measure() usage {
	samples := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}, {Name: "/gc/heap/live:bytes"}}
	metrics.Read(samples)
	var own syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &own) // it fails only for other arguments
	return usage{int64(samples[0].Value.Uint64()), int64(samples[1].Value.Uint64()), time.Duration(own.Utime.Nano() + own.Stime.Nano())}
}
