//go:build faults

// Package faults checks that knarr loses nothing and comes back by itself, whatever
// befalls its processes, power, network, disk or clock.
//
// Its sleeps are the timing of the faults. What knarr does is always waited for.
package faults

import (
	"hash/crc64"
	"math/rand/v2"
	"os"
	"strconv"
	"testing"
	"time"

	"knarr/test/lab"
	"knarr/test/vm"
)

const (
	// lean leaves out add-ons that would only take processor time.
	lean = "--disable=coredns,metrics-server"
	etcd = "--cluster-init"
)

func TestMain(m *testing.M) {
	vm.Init()
	lab.Init()
	m.Run()
}

// dice depend on the seed and the test's name, so that one test can be repeated alone.
type dice struct{ *rand.Rand }

func newDice(t *testing.T) dice {
	seed := uint64(1)
	if text := os.Getenv("KNARR_TEST_SEED"); text != "" {
		var err error
		if seed, err = strconv.ParseUint(text, 10, 64); err != nil {
			t.Fatalf("SEED is %q: give a number", text)
		}
	}
	return dice{rand.New(rand.NewPCG(seed, crc64.Checksum([]byte(t.Name()), crc64.MakeTable(crc64.ISO))))}
}

func (d dice) within(span time.Duration) time.Duration { return time.Duration(d.Int64N(int64(span))) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// awaitHealthy waits until `knarr status` finds no fault.
func awaitHealthy(t *testing.T, on lab.Runner) {
	t.Helper()
	lab.Eventually(t, "knarr to be healthy", func() error { return on.TryRun("knarr", "status").Err })
}

// runOf identifies one run of a pod's container.
func runOf(t *testing.T, pod *lab.Pod) string {
	t.Helper()
	lab.Eventually(t, "the pod "+pod.Name, pod.Refresh)
	return pod.Status.ContainerStatuses[0].ContainerID
}
