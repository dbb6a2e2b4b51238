package supervisor

import (
	"bytes"
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// ending is how one run of a child ended.
type ending struct {
	reason    string
	permanent bool
	outdated  bool
	reload    bool
	killed    bool
}

// Command makes a process that gets SIGTERM when ctx ends, and dies with the thread
// that starts it. The caller must therefore stay locked to that thread.
func Command(ctx context.Context, path string, stopTimeout time.Duration) *exec.Cmd {
	cmd := exec.CommandContext(ctx, path)
	cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(syscall.SIGTERM) }, stopTimeout
	// Its own process group keeps Ctrl-C from reaching the child out of order.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGKILL}
	return cmd
}

func (s *supervised) runOnce(ctx context.Context) ending {
	reports, childEnd, err := os.Pipe()
	if err != nil {
		return ending{reason: err.Error()}
	}
	defer reports.Close()

	cmd := Command(ctx, s.Path, s.StopTimeout)
	cmd.Args, cmd.Env = s.Args, s.Env
	cmd.Stdin, cmd.Stdout, cmd.Stderr = bytes.NewReader(s.Input), os.Stdout, s.Stderr
	cmd.ExtraFiles = []*os.File{childEnd}
	var ready atomic.Bool
	terminate := cmd.Cancel
	cmd.Cancel = func() error {
		if s.KillUntilReady && !ready.Load() {
			return cmd.Process.Kill()
		}
		return terminate()
	}

	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	err = cmd.Start()
	childEnd.Close()
	if err != nil {
		return ending{reason: err.Error()}
	}

	var last report
	announce := sync.OnceFunc(s.OnReady)
	for decoder := json.NewDecoder(reports); decoder.Decode(&last) == nil; {
		if last.Ready {
			ready.Store(true)
			announce()
			s.markReady()
		}
	}
	if err := cmd.Wait(); cmd.ProcessState == nil {
		return ending{reason: err.Error()}
	}
	if last.Error != "" {
		return ending{reason: last.Error, permanent: last.Permanent, outdated: last.Outdated, reload: last.Reload}
	}
	return ending{reason: cmd.ProcessState.String(), killed: !cmd.ProcessState.Exited()}
}
