// Package teardown ends knarr's pods and removes what knarr has made on a host.
package teardown

import (
	"context"
	"errors"
	"fmt"
	"io"
	"syscall"
	"time"

	"knarr/internal/admin/installed"
	"knarr/internal/base/retry"
	"knarr/internal/host/datadir"
	"knarr/internal/node/network/secondary"
)

// Teardown says what it does, a line a step, and carries on after a failure.
type Teardown struct {
	installed.Host
	Out    io.Writer
	DryRun bool
	// DataDirGiven says that the user has named the data directory.
	DataDirGiven bool

	errs []error
	// unmounted holds what a dry run has only announced.
	unmounted map[string]bool
	// spared says, by path, why something stays although a directory above it is removed.
	spared map[string]string
}

func (t *Teardown) step(verb, what string, do func() error) {
	if t.DryRun {
		fmt.Fprintln(t.Out, "would", verb, what)
		return
	}
	fmt.Fprintln(t.Out, verb, what)
	if err := do(); err != nil {
		t.errs = append(t.errs, fmt.Errorf("%s %s: %w", verb, what, err))
	}
}

func (t *Teardown) keep(what, why string) { fmt.Fprintf(t.Out, "keep %s: %s\n", what, why) }

// KillAll stops knarr, kills its pods, and takes down their mounts and network.
func (t *Teardown) KillAll(ctx context.Context) error {
	t.unmounted = map[string]bool{}
	t.stopKnarr(ctx)
	if len(t.errs) > 0 {
		return errors.Join(t.errs...)
	}
	if !exists(datadir.RunDir) {
		// knarr has not run since the boot, so whatever runs is another's.
		return nil
	}
	pods := findPods(&t.Config.Node)
	// While the pods still have their interfaces, their DHCP leases can be given back.
	if secondary.IsSetUp() {
		t.step("remove", "the pods' secondary interfaces", func() error { return secondary.TakeDown(ctx, &t.Config.Node) })
	}
	t.killPods(ctx)
	running, _ := installed.OtherKubernetes()
	if running != "" {
		t.keep("the kubelet's mounts, cgroups, devices and rules", running+" is running and uses the same")
	}
	t.unmount(pods, running == "")
	if running == "" {
		t.removeCgroups(ctx)
		t.removeNetwork(ctx, pods)
	}
	// Until all is gone, these files are how the next try finds the rest.
	if len(t.errs) == 0 {
		t.removeRunFiles(pods, running == "")
	}
	return errors.Join(t.errs...)
}

func (t *Teardown) stopKnarr(ctx context.Context) {
	if t.HasService() {
		t.step("stop", "the service "+t.Service.Name, func() error { return t.Service.Manager().Stop(ctx) })
	}
	if pid := datadir.Holder(); pid != 0 && (!t.DryRun || !t.HasService()) {
		t.step("stop", fmt.Sprint("knarr, process ", pid), func() error {
			stopped := func() bool { return datadir.Holder() == 0 }
			return errors.Join(syscall.Kill(pid, syscall.SIGTERM), await(ctx, stopped))
		})
	}
}

func await(ctx context.Context, gone func() bool) error {
	const timeout = 30 * time.Second
	for deadline := time.Now().Add(timeout); !gone(); {
		if time.Now().After(deadline) || !retry.Pause(ctx, 50*time.Millisecond) {
			return fmt.Errorf("still there after %s", timeout)
		}
	}
	return nil
}
