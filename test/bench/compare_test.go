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
	burstPods  = 50
	mebibyte   = 1 << 20
)

// The measures, named as the manual shows them.
const (
	firstPod        = "First start to a running pod, s"
	serverAnonymous = "Anonymous memory, server, MiB"
	serverLater     = "Anonymous memory after 10 minutes, MiB"
	serverTotal     = "Total PSS, server, MiB"
	agentAnonymous  = "Anonymous memory, agent, MiB"
	idleCPU         = "Idle CPU, % of a core"
	idleWrites      = "Idle disk writes, kB/s"
	createRate      = "Durable creates a second"
	createTail      = "p99 of those creates, ms"
	podBurst        = "50 pods created to all Ready, s"
)

// runs is 3 unless RUNS says otherwise.
func runs(b *testing.B) int {
	count, err := strconv.Atoi(cmp.Or(os.Getenv("KNARR_BENCH_RUNS"), "3"))
	if err != nil || count < 1 {
		b.Fatalf("RUNS is %q: give a number above 0", os.Getenv("KNARR_BENCH_RUNS"))
	}
	return count
}

// BenchmarkCompare lets the systems take turns, so that a drift of the machine hits all alike.
func BenchmarkCompare(b *testing.B) {
	all := results{}
	for run := range runs(b) {
		for _, s := range systems() {
			b.Run(fmt.Sprintf("%s-%d", s.name, run+1), func(b *testing.B) { measure(b, s, all.recorder(b, s.name)) })
		}
	}
	publishComparison(b, all)
}

func systems() []system { return []system{stock(), knarrLike(), knarrDefault()} }

func measure(b *testing.B, s system, record func(measure string, value float64)) {
	server := lab.New(b).Host("server", s.options(b)...)
	record(firstPod, s.startTimed(b, server).Seconds())

	time.Sleep(settleTime)
	memory := server.Memory()
	record(serverAnonymous, float64(memory.Anonymous)/mebibyte)
	record(serverTotal, float64(memory.Total)/mebibyte)
	logProcesses(b, server)
	before := server.CPUTime()
	time.Sleep(cpuWindow)
	record(idleCPU, 100*(server.CPUTime()-before).Seconds()/cpuWindow.Seconds())

	client := unthrottled(server)
	rate, tail := createConfigMaps(b, client)
	record(createRate, rate)
	record(createTail, tail.Seconds()*1000)

	began := time.Now()
	runPods(b, client, "burst", burstPods, "")
	record(podBurst, time.Since(began).Seconds())
}

func logProcesses(b *testing.B, host *lab.Host) {
	for _, process := range host.Processes() {
		memory := process.Memory()
		b.Logf("%s: %6.1f anonymous, %6.1f in all: %.40s", host.Name, float64(memory.Anonymous)/mebibyte, float64(memory.Total)/mebibyte, process.CommandLine())
	}
}
