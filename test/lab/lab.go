package lab

import (
	"errors"
	"os"
	"slices"
	"sync"
)

// T is the part of testing.TB that a lab needs. Fatalf must not return.
type T interface {
	Helper()
	Name() string
	Logf(format string, args ...any)
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
	Failed() bool
	Cleanup(func())
}

// Lab is a switch with no uplink, and the hosts plugged into it.
type Lab struct {
	// Gateway is the switch's own network stack, at GatewayIP and GatewayIPv6.
	// It stands in for the outside world.
	Gateway *Network

	t       T
	scratch *scratch

	mu    sync.Mutex
	hosts []*Host
}

// New makes an empty lab. All of it is removed when the test ends, even if the
// test binary is killed.
func New(t T) *Lab {
	t.Helper()
	if os.Geteuid() != 0 {
		t.Fatalf("the lab makes namespaces, which needs root: use `make test` or `make demo`, or run this with sudo")
	}
	scratch, err := newScratch()
	must(t, "make a lab", err)
	l := &Lab{t: t, scratch: scratch}
	t.Cleanup(l.close)

	l.Gateway, err = newSwitch(t)
	must(t, "make the lab's switch", err)
	return l
}

// Traces lists the directories and cgroups that the lab has on the machine.
func (l *Lab) Traces() []string {
	return append(l.scratch.cgroups.dirs(), l.scratch.dir)
}

func (l *Lab) close() {
	l.mu.Lock()
	hosts := slices.Clone(l.hosts)
	l.mu.Unlock()

	if l.t.Failed() {
		keepEvidence(l.t, hosts)
	}
	var errs []error
	for _, h := range hosts {
		errs = append(errs, h.powerOff())
	}
	if l.Gateway != nil {
		errs = append(errs, l.Gateway.namespaces.close())
	}
	if err := errors.Join(append(errs, l.scratch.remove())...); err != nil {
		l.t.Errorf("remove the lab: %v", err)
	}
}

func must(t T, action string, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%s: %v", action, err)
	}
}
