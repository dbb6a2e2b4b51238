//go:build bench

package bench

import (
	"fmt"
	"testing"
	"time"

	"knarr/test/lab"
)

const (
	churnPods, churnConfigMaps = 60, 1800

	afterChurn = 5 * time.Minute
	afterCRDs  = 3 * time.Minute
	// writeWindow spans two of the apiserver's compactions, and so two flushes of late writes.
	writeWindow = 10 * time.Minute
)

// BenchmarkCompareMemory measures what neighbours do not disturb, so its clusters all run at once.
// In each run, a system has one cluster that is put to use and one that stays idle.
func BenchmarkCompareMemory(b *testing.B) {
	var trials []*trial
	systemOf, crds := map[*trial]string{}, readCRDs(b)
	for run := range runs(b) {
		for _, s := range systems() {
			name := fmt.Sprintf("%s-%d", s.name, run+1)
			used := &trial{name: name + "-used", run: func(t *trial) { measureUsed(t, s, crds) }}
			idle := &trial{name: name + "-idle", run: func(t *trial) { measureIdle(t, s) }}
			trials = append(trials, used, idle)
			systemOf[used], systemOf[idle] = s.name, s.name
		}
	}
	sideBySide(b, trials)

	all := results{}
	for _, t := range trials {
		if t.Failed() {
			b.Errorf("%s: %s", t.name, t.failure)
			continue
		}
		for measure, value := range t.measured {
			all.add(systemOf[t], measure, value)
		}
	}
	publishComparison(b, all)
}

func measureUsed(t *trial, s system, crds []crd) {
	server := lab.New(t).Host("server", s.options(t)...)
	s.startTimed(t, server)
	client := unthrottled(server)
	// A figure counts only if the add-ons are in it.
	restAndWeigh := func(rest time.Duration, measure string) {
		t.endTurn()
		time.Sleep(rest)
		t.record(measure, weigh(t, server))
		must(t, addOnsAreReady(t, client))
	}
	restAndWeigh(settleTime, freshMemory)

	t.takeTurn()
	createConfigMaps(t, client, "churn", churnConfigMaps)
	runPods(t, client, "churn", churnPods, "")
	deleteApp(t, client, "churn")
	restAndWeigh(afterChurn, churnMemory)

	t.takeTurn()
	installCRDs(t, server, crds)
	restAndWeigh(afterCRDs, crdMemory)
}

func measureIdle(t *trial, s system) {
	hosts := lab.New(t)
	server := hosts.Host("server", s.options(t)...)
	disk := server.MountDisk("/var/lib", 4096)
	s.startTimed(t, server)
	t.endTurn()

	// Another's start syncs every disk. The wait is doubled, so that the kernel has written out what this start left.
	t.awaitOthers()
	time.Sleep(2 * settleTime)
	written, used := disk.Written(), server.CPUTime()
	time.Sleep(writeWindow)
	t.record(idleWrites, float64(disk.Written()-written)/1000/writeWindow.Seconds())
	t.Logf("while idle beside the others, it took %.2f%% of a core, and ended at %.0f MiB",
		percentOfCore(server.CPUTime()-used, writeWindow), anonymousMiB(server))

	t.takeTurn()
	agent := hosts.Host("agent", s.options(t)...)
	s.prepareAgent(t, server, agent)()
	awaitReadyNodes(t, server.Client(), 2)
	runPods(t, server.Client(), "remote", 1, agent.Name)
	t.endTurn()
	time.Sleep(settleTime)
	t.record(agentMemory, weigh(t, agent))
}

func anonymousMiB(host *lab.Host) float64 { return float64(host.Memory().Anonymous) / mebibyte }

// weigh is anonymousMiB, and logs each process's share.
func weigh(t testing.TB, host *lab.Host) (sum float64) {
	text := ""
	for _, process := range host.Processes() {
		memory := process.Memory()
		anonymous, total := float64(memory.Anonymous)/mebibyte, float64(memory.Total)/mebibyte
		text += fmt.Sprintf("\n%6.1f anonymous, %6.1f in all: %.40s", anonymous, total, process.CommandLine())
		sum += anonymous
	}
	t.Logf("MiB on %s:%s", host.Name, text)
	return sum
}
