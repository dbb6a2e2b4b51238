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
	b.Run("writes", func(b *testing.B) { measureIdleWrites(b, all) })
	if all.complete(runs(b)) {
		publish(b, "compare", all.table())
		publishChart(b, all.chart())
	}
}

func systems() []system { return []system{stock(), knarrLike(), knarrDefault()} }

func measure(b *testing.B, s system, record func(measure string, value float64)) {
	hosts := lab.New(b)
	server := hosts.Host("server", s.options(b)...)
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

	agent := hosts.Host("agent", s.options(b)...)
	s.prepareAgent(b, server, agent)()
	awaitReadyNodes(b, client, 2)
	runPods(b, client, "remote", 1, agent.Name)
	time.Sleep(settleTime)
	record(agentAnonymous, float64(agent.Memory().Anonymous)/mebibyte)
	logProcesses(b, agent)
}

func logProcesses(b *testing.B, host *lab.Host) {
	for _, process := range host.Processes() {
		memory := process.Memory()
		b.Logf("%s: %6.1f anonymous, %6.1f in all: %.40s", host.Name, float64(memory.Anonymous)/mebibyte, float64(memory.Total)/mebibyte, process.CommandLine())
	}
}

// writeWindow spans two of the apiserver's compactions, and so two flushes of late writes.
const writeWindow = 10 * time.Minute

// measureIdleWrites has all its hosts idle at once, each on a disk of its own.
func measureIdleWrites(b *testing.B, all results) {
	type idler struct {
		system string
		disk   lab.Disk
		before int64
	}
	var idlers []*idler
	for range runs(b) {
		for _, s := range systems() {
			server := lab.New(b).Host("server", s.options(b)...)
			idlers = append(idlers, &idler{system: s.name, disk: server.MountDisk("/var/lib", 4096)})
			s.startTimed(b, server)
		}
	}
	time.Sleep(2 * settleTime)
	for _, i := range idlers {
		i.before = i.disk.Written()
	}
	time.Sleep(writeWindow)
	for _, i := range idlers {
		all.recorder(b, i.system)(idleWrites, float64(i.disk.Written()-i.before)/1000/writeWindow.Seconds())
	}
}
