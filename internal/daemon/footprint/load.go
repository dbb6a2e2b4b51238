package footprint

import (
	"math"
	"runtime/metrics"
	"syscall"
	"time"

	"knarr/internal/host"
)

const (
	// A tight heap leaves few gaps between the objects that stay, and Go cannot give such gaps back.
	tightGCPercent, maxGCPercent, gcPercentStep = 15, 300, 5
	// A process is busy once it allocates this many MiB a second, or takes this share of a core.
	busyRate, busyCPU = 2, 0.2
	averagedOver      = 3 * time.Second
)

// usage is one reading of the process. The collector scans live bytes; slack is garbage and free pages.
type usage struct {
	at                                  time.Time
	cpu                                 time.Duration
	allocated, collections, live, slack int64
	// diskFaults counts the waits for a page of code.
	diskFaults int64
}

func measure() usage {
	samples := []metrics.Sample{
		{Name: "/gc/heap/allocs:bytes"}, {Name: "/gc/cycles/total:gc-cycles"},
		{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/stack:bytes"},
		{Name: "/memory/classes/heap/objects:bytes"}, {Name: "/memory/classes/heap/free:bytes"},
	}
	metrics.Read(samples)
	value := func(i int) int64 { return int64(samples[i].Value.Uint64()) }
	var own syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &own) // it fails only for other arguments
	return usage{
		at: time.Now(), cpu: time.Duration(own.Utime.Nano() + own.Stime.Nano()), diskFaults: own.Majflt,
		allocated: value(0), collections: value(1), live: value(2) + value(3), slack: value(4) + value(5) - value(2),
	}
}

// affordablePercent lets the heap grow into half of what it could, and leaves the rest to other processes.
// It leaves the page cache twice the least that it needs. Swap does not count, since each collection reads the heap.
func (u usage) affordablePercent(memory host.Memory, code int64) int {
	return u.percentFor((memory.Available - 2*code + u.slack) / 2)
}

// percentFor returns the GOGC that lets the heap grow by room.
func (u usage) percentFor(room int64) int {
	return inSteps(100 * float64(room) / float64(max(u.live, 1)))
}

// hoards reports whether the heap holds much more than a tight one, on a host that needs the memory now.
func (u usage) hoards(memory host.Memory, code int64) bool {
	return memory.Available+memory.Swap < code && u.slack > u.live/3+8<<20
}

// load holds moving averages of the MiB allocated in a second, and of the cores in use.
type load struct {
	rate, cpu float64
	resting   bool
}

func startingLoad() load { return load{rate: 8 * busyRate} }

func (l load) after(last, now usage) load {
	elapsed := max(now.at.Sub(last.at), time.Millisecond).Seconds()
	weight := 1 - math.Exp(-elapsed/averagedOver.Seconds())
	l.rate += weight * (float64(now.allocated-last.allocated)/(1<<20)/elapsed - l.rate)
	l.cpu += weight * ((now.cpu-last.cpu).Seconds()/elapsed - l.cpu)
	// The gap between the two levels keeps a steady load from switching back and forth.
	level := max(l.rate/busyRate, l.cpu/busyCPU)
	l.resting = level < 0.75 || l.resting && level < 1
	return l
}

// gcPercent stays low under an everyday load, because the room that a heap gets is soon sprinkled with objects
// that last, and then never comes back. Only past floodRate would collecting take too much of a core.
func (l load) gcPercent() int {
	const everydayGCPercent, floodRate = 25, 16
	return inSteps(min(45*l.rate, everydayGCPercent) + 2.5*max(l.rate-floodRate, 0))
}

func inSteps(percent float64) int {
	return int(min(max(percent, tightGCPercent), maxGCPercent)) / gcPercentStep * gcPercentStep
}
