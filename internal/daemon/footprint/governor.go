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

	"knarr/internal/base/retry"
)

const (
	sampleInterval = 250 * time.Millisecond
	// tightGCPercent is low because the gaps that garbage leaves between objects that stay cannot be given back.
	tightGCPercent = 15
	// startingGCPercent is low, though a start is heavy, because what it makes stays.
	startingGCPercent = 25
	// A start is over when the process first goes quiet, or has allocated more than any start does.
	startBytes = 640 << 20
	// A roomy heap gets Go's default, or more while that leaves its heap less room than this share of the host's memory.
	roomyGCPercent, maxGCPercent, roomShare = 100, 400, 16
	// On a host with less than smallHost, growth would push the programs themselves out of memory.
	smallHost, smallGCPercent = 1 << 30, 40
)

// Process is what Govern needs to know.
type Process struct {
	HostMemory int64
	// StartsPods keeps its timers exact, since pods would inherit lax ones for good.
	StartsPods bool
	// HasWatchCache marks the control plane. Its cached objects are long-lived and
	// fragment a large heap, so its GC target is raised only under heavy load.
	HasWatchCache bool
}

// Govern runs the process on one core with a tight heap while it is quiet, and
// with all cores and room to grow while it is busy. GOGC, GOMEMLIMIT and
// GOMAXPROCS in the environment stand. It returns when ctx ends.
func Govern(ctx context.Context, process Process) {
	g := governor{
		setsHeap:  os.Getenv("GOGC") == "" && os.Getenv("GOMEMLIMIT") == "",
		setsCores: os.Getenv("GOMAXPROCS") == "",
	}
	if !process.StartsPods {
		g.slack = newTimerSlack()
	}
	g.setHeap(startingGCPercent)
	load, last := startingLoad(), measure()
	for started := false; retry.Pause(ctx, sampleInterval); {
		now, wasBusy := measure(), load.busy.on
		load, last = load.after(now.allocated-last.allocated, now.cpu-last.cpu), now
		g.setResting(load.busy.backlog == 0)
		pastStart := started || now.allocated > startBytes
		switch {
		case wasBusy && !load.busy.on:
			g.tighten()
			started, last = true, measure()
		case pastStart && load.wantsRoom(process.HasWatchCache):
			g.setHeap(roomyPercent(now.live, process.HostMemory))
		case pastStart:
			g.setHeap(tightGCPercent)
		}
	}
}

type governor struct {
	setsHeap, setsCores bool
	percent             int
	resting             bool
	slack               timerSlack
}

func (g *governor) setHeap(percent int) {
	if g.setsHeap && percent != g.percent {
		g.percent = percent
		debug.SetGCPercent(percent)
	}
}

// setResting matters because waking threads for timers is most of what an idle process costs.
func (g *governor) setResting(resting bool) {
	if resting == g.resting {
		return
	}
	g.resting = resting
	if resting {
		if g.setsCores {
			runtime.GOMAXPROCS(1)
		}
		g.slack.widen()
		return
	}
	g.slack.restore()
	if g.setsCores {
		runtime.SetDefaultGOMAXPROCS()
	}
}

func (g *governor) tighten() {
	if g.setsHeap {
		g.setHeap(tightGCPercent)
		// Pools are emptied only by the second collection.
		runtime.GC()
		debug.FreeOSMemory()
	}
}

func roomyPercent(live, hostMemory int64) int {
	if hostMemory < smallHost {
		return smallGCPercent
	}
	const step = 25
	wanted := 100 * min(hostMemory/roomShare, 256<<20) / max(live, 1)
	return int(min(max(wanted/step*step, roomyGCPercent), maxGCPercent))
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
	return usage{
		int64(samples[0].Value.Uint64()), int64(samples[1].Value.Uint64()),
		time.Duration(own.Utime.Nano() + own.Stime.Nano()),
	}
}
