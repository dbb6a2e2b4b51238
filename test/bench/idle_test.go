//go:build bench

package bench

import (
	"testing"
	"time"

	"knarr/test/lab"
)

// writeWindow spans two of the apiserver's compactions, and so two flushes of late writes.
const writeWindow = 10 * time.Minute

type idler struct {
	system
	hosts         *lab.Lab
	server, agent *lab.Host
	disk          lab.Disk
	written       int64
	agentMemory   chan lab.Memory
}

// BenchmarkIdle measures what neighbours cannot disturb, so its clusters all run at once.
func BenchmarkIdle(b *testing.B) {
	all := results{}
	var idlers []*idler
	for range runs(b) {
		for _, s := range systems() {
			i := &idler{system: s, hosts: lab.New(b)}
			i.server = i.hosts.Host("server", s.options(b)...)
			i.disk = i.server.MountDisk("/var/lib", 4096)
			s.startTimed(b, i.server)
			idlers = append(idlers, i)
		}
	}
	// Twice, so that the kernel has also written out what the start left.
	time.Sleep(2 * settleTime)
	for _, i := range idlers {
		i.written = i.disk.Written()
	}
	time.Sleep(writeWindow)
	for _, i := range idlers {
		all.recorder(b, i.name)(idleWrites, float64(i.disk.Written()-i.written)/1000/writeWindow.Seconds())
		all.recorder(b, i.name)(serverLater, float64(i.server.Memory().Anonymous)/mebibyte)
	}

	for _, i := range idlers {
		i.agent = i.hosts.Host("agent", i.options(b)...)
		i.prepareAgent(b, i.server, i.agent)()
		awaitReadyNodes(b, i.server.Client(), 2)
		runPods(b, i.server.Client(), "remote", 1, i.agent.Name)
		i.agentMemory = make(chan lab.Memory, 1)
		time.AfterFunc(settleTime, func() { i.agentMemory <- i.agent.Memory() })
	}
	for _, i := range idlers {
		all.recorder(b, i.name)(agentAnonymous, float64((<-i.agentMemory).Anonymous)/mebibyte)
		logProcesses(b, i.agent)
	}
	publishComparison(b, all)
}
