//go:build bench

package bench

import (
	"cmp"
	"fmt"
	"os"
	"strconv"
	"testing"
	"time"

	"knarr/test/lab"
)

const (
	settleTime = 40 * time.Second
	cpuWindow  = 30 * time.Second
	creates    = 5000
	mebibyte   = 1 << 20
)

// The measures, named as the manual shows them.
const (
	freshMemory = "Anonymous memory when fresh, MiB"
	churnMemory = "Anonymous memory after churn, MiB"
	crdMemory   = "Anonymous memory with the CRDs, MiB"
	agentMemory = "Anonymous memory of an agent, MiB"
	idleCPU     = "Idle CPU, % of a core"
	idleWrites  = "Idle disk writes, kB/s"
	firstPod    = "First start to a running pod, s"
	createRate  = "Durable creates a second"
	createTail  = "p99 of those creates, ms"
)

// runs is 3 unless RUNS says otherwise.
func runs(b *testing.B) int {
	count, err := strconv.Atoi(cmp.Or(os.Getenv("KNARR_BENCH_RUNS"), "3"))
	if err != nil || count < 1 {
		b.Fatalf("RUNS is %q: give a number above 0", os.Getenv("KNARR_BENCH_RUNS"))
	}
	return count
}

func systems() []system { return []system{stock(), knarr()} }

// BenchmarkCompareSpeed gives each cluster the machine to itself. The systems take
// turns, so that a drift of the machine hits both alike.
func BenchmarkCompareSpeed(b *testing.B) {
	all := results{}
	for run := range runs(b) {
		for _, s := range systems() {
			b.Run(fmt.Sprintf("%s-%d", s.name, run+1), func(b *testing.B) {
				measureSpeed(b, s, all.recorder(b, s.name))
			})
		}
	}
	publishComparison(b, all)
}

func measureSpeed(b *testing.B, s system, record func(measure string, value float64)) {
	server := lab.New(b).Host("server", s.options(b)...)
	record(firstPod, s.startTimed(b, server).Seconds())

	time.Sleep(settleTime)
	before := server.CPUTime()
	time.Sleep(cpuWindow)
	record(idleCPU, percentOfCore(server.CPUTime()-before, cpuWindow))

	client, began := unthrottled(server), time.Now()
	times := createConfigMaps(b, client, "load", creates)
	record(createRate, creates/time.Since(began).Seconds())
	record(createTail, times[creates*99/100].Seconds()*1000)
	must(b, addOnsAreReady(b, client))
}

func percentOfCore(used, window time.Duration) float64 {
	return 100 * used.Seconds() / window.Seconds()
}
