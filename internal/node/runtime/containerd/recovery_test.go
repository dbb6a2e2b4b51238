package containerd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/sirupsen/logrus"
	runtimev1 "k8s.io/cri-api/pkg/apis/runtime/v1"

	"knarr/internal/base/logging"
	"knarr/pkg/daemons/config"
)

func TestNoRunningContainerIsPassedOver(t *testing.T) {
	failed := func(errno syscall.Errno) error {
		return fmt.Errorf("failed to checkpoint status: %w", &fs.PathError{Op: "write", Path: "status", Err: errno})
	}
	for _, c := range []struct {
		id                string
		cause, discardErr error
		want              string
	}{
		{"running", failed(syscall.ENOSPC), nil, "restart"},
		{"running", failed(syscall.EIO), nil, "restart"},
		{"running", context.DeadlineExceeded, nil, "restart"},
		{"running", fmt.Errorf("failed to get container extensions: %w", context.Canceled), nil, "restart"},
		{"running", failed(syscall.ENOENT), nil, "discard, serve"},
		{"running", errors.New("metadata extension not found"), nil, "discard, serve"},
		{"running", failed(syscall.ENOENT), errors.New("it hangs"), "discard, restart"},
		{"ended", failed(syscall.ENOSPC), nil, "serve"},
	} {
		d := &Daemon{log: logging.New(io.Discard, false), node: &config.Node{}}
		d.node.Containerd.State = t.TempDir()
		if err := os.MkdirAll(filepath.Join(d.tasksDir(), "running"), 0o700); err != nil {
			t.Fatal(err)
		}
		got, ended, served := "", make(chan error), make(chan error)
		hook := &recovery{Daemon: d, ctx: t.Context(), ended: ended, discard: func(context.Context, string) error {
			got = "discard, "
			return c.discardErr
		}}
		go func() {
			served <- hook.Fire(&logrus.Entry{
				Message: "Failed to load container", Data: logrus.Fields{"container": c.id, logrus.ErrorKey: c.cause},
			})
		}()
		select {
		case err := <-ended:
			if err == nil {
				t.Errorf("%s, %v: the restart has no reason", c.id, c.cause)
			}
			got += "restart"
		case err := <-served:
			if err != nil {
				t.Errorf("%s, %v: %v", c.id, c.cause, err)
			}
			got += "serve"
		}
		if got != c.want {
			t.Errorf("%s, %v: got %q, want %q", c.id, c.cause, got, c.want)
		}
	}
}

func TestOnlyOlderCopiesAreSuperseded(t *testing.T) {
	var running []*runtimev1.Container
	for i, c := range [][2]string{{"a", "db"}, {"a", "proxy"}, {"b", "db"}, {"a", "db"}, {"", "manual"}, {"", "manual"}} {
		running = append(running, &runtimev1.Container{
			CreatedAt: int64(i), Labels: map[string]string{"io.kubernetes.pod.uid": c[0]},
			Metadata: &runtimev1.ContainerMetadata{Name: c[1]},
		})
	}
	older := superseded(running, podAndName, (*runtimev1.Container).GetCreatedAt)
	if len(older) != 1 || older[0] != running[0] {
		t.Errorf("got %v", older)
	}
}
