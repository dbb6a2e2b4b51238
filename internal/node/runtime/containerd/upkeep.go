package containerd

import (
	"context"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	runtimev1 "k8s.io/cri-api/pkg/apis/runtime/v1"

	"knarr/internal/base/atomicfile"
	"knarr/internal/base/retry"
	"knarr/internal/base/wakeup"
	"knarr/internal/host"
	"knarr/internal/node/runtime/cri"
)

// catchUpTime lets the daemon record an exit by itself, which keeps the exit code.
const catchUpTime = 4 * time.Second

// Keep calls ready once the daemon has taken over its containers, and then keeps it in
// repair until ctx ends or it returns a Restart.
func (d *Daemon) Keep(ctx context.Context, ready func()) error {
	conn, err := cri.Dial(d.node.Containerd.Address)
	if err != nil {
		return err
	}
	defer conn.Close()
	runtime := runtimev1.NewRuntimeServiceClient(conn)
	err = retry.Until(ctx, d.log, "containerd to find its containers", func() error {
		// gRPC would back off for a second after a refused connection.
		if err := host.SocketAnswers(d.node.Containerd.Address); err != nil {
			return err
		}
		_, err := runtime.Version(ctx, &runtimev1.VersionRequest{})
		return err
	})
	if err != nil {
		return err
	}
	ready()
	running, ctx := errgroup.WithContext(ctx)
	running.Go(func() error {
		return retry.Until(ctx, d.log, "second copies of containers to stop", func() error {
			return d.stopDuplicates(ctx, runtime)
		})
	})
	running.Go(func() error { return d.keepFiles(ctx) })
	running.Go(func() error { return d.awaitMissedExit(ctx, runtime) })
	return running.Wait()
}

// keepFiles maintains the disk reserve and watches the sockets, which are in a directory that k3s's
// uninstall script deletes.
func (d *Daemon) keepFiles(ctx context.Context) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	socket := d.node.Containerd.Address
	sockets := slices.DeleteFunc([]string{socket + ".ttrpc"}, isMissing)
	sockets = append(sockets, socket)
	wakeup.WatchDir(ctx, filepath.Dir(socket), nil, time.Minute, func() bool {
		if i := slices.IndexFunc(sockets, isMissing); i >= 0 {
			stop(Restart{"something deleted " + sockets[i]})
		}
		d.keepReserve()
		return true
	})
	return context.Cause(ctx)
}

func isMissing(path string) bool { return !atomicfile.Exists(path) }

// awaitMissedExit returns a Restart if there is space again and the daemon still lists a container
// that ended on the full disk. Its own retries are up to five minutes apart, and the pod waits for them.
func (d *Daemon) awaitMissedExit(ctx context.Context, runtime runtimev1.RuntimeServiceClient) error {
	for d.missedExit.Await(ctx) {
		for d.checkDiskSpace() != nil {
			if !retry.Pause(ctx, time.Second) {
				return nil
			}
		}
		before := d.missedExits(ctx, runtime)
		retry.Pause(ctx, catchUpTime)
		after := d.missedExits(ctx, runtime)
		if !slices.ContainsFunc(after, func(id string) bool { return slices.Contains(before, id) }) {
			continue
		}
		if d.checkDiskSpace() == nil {
			return Restart{"containers ended while the disk was full"}
		}
		d.missedExit.Raise()
	}
	return nil
}

func (d *Daemon) missedExits(ctx context.Context, runtime runtimev1.RuntimeServiceClient) (ids []string) {
	// The supervisor deals with a daemon that does not answer.
	running, _ := cri.RunningContainers(ctx, runtime, "")
	for _, container := range running {
		if !d.hasTask(container.Id) {
			ids = append(ids, container.Id)
		}
	}
	return ids
}
