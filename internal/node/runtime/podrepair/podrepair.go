// Package podrepair notices when something takes volumes, sockets or network devices from
// under a running node, as the scripts that remove k3s do, and has them set up again.
package podrepair

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/types"
	runtimev1 "k8s.io/cri-api/pkg/apis/runtime/v1"
	deviceplugin "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"

	"knarr/internal/base/atomicfile"
	"knarr/internal/base/retry"
	"knarr/internal/base/wakeup"
	"knarr/internal/host"
	"knarr/internal/node/runtime/cri"
)

const (
	// quietTime is left for the next command of whoever has begun to clear the directory.
	quietTime  = 5 * time.Second
	retryDelay = 5 * time.Second
)

// Keeper watches over one kubelet's directory and pods.
type Keeper struct {
	log   *slog.Logger
	root  string
	files *podFiles
	// ownsNetwork says that knarr's own CNI configuration gives pods their devices.
	ownsNetwork bool
	changed     wakeup.Signal
	// refused holds the reason why a container was not created.
	refused atomic.Pointer[error]
	// checkNetwork is nil unless GuardNetwork was called.
	checkNetwork func(types.NamespacedName) error

	runtime runtimev1.RuntimeServiceClient
	// mounts and networks hold what the runtime has said of each container and sandbox.
	mounts   map[string][]string
	networks map[string]sandboxNetwork
	// inherited holds the damage from before this kubelet, which is no reason to restart it.
	inherited map[string]damage
	// startupFiles says, of the files that the kubelet makes only at its start, which have been seen.
	startupFiles map[string]bool
}

// New returns the Keeper for the kubelet's directory root.
func New(log *slog.Logger, root string, ownsNetwork bool) *Keeper {
	return &Keeper{log: log, root: root, files: newPodFiles(root), ownsNetwork: ownsNetwork, changed: wakeup.New()}
}

// Prepare comes before the kubelet. It stops the pods that have lost something, so that the
// kubelet starts them again, and returns nil once it is safe to mount volumes.
func (k *Keeper) Prepare(ctx context.Context, runtimeSocket string) error {
	conn, err := cri.Dial(runtimeSocket)
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { conn.Close() })
	k.runtime = runtimev1.NewRuntimeServiceClient(conn)
	if err := k.awaitCleaners(ctx); err != nil {
		return err
	}
	err = retry.Until(ctx, k.log, "the container runtime", func() (err error) {
		k.inherited, err = k.findDamage(ctx)
		return err
	})
	if err != nil {
		return err
	}
	if len(k.inherited) > 0 {
		quiet := time.Now().Add(quietTime)
		k.stop(ctx, k.inherited)
		retry.Pause(ctx, time.Until(quiet))
		if err := k.awaitCleaners(ctx); err != nil {
			return err
		}
	}
	// Made before the kubelet starts, so that a deletion of the directory is noticed at any time.
	registry := filepath.Join(k.root, "plugins_registry")
	created := os.MkdirAll(registry, 0o750) == nil
	podResources := filepath.Join(k.root, "pod-resources", "kubelet.sock")
	k.startupFiles = map[string]bool{registry: created, podResources: false, deviceplugin.KubeletSocket: false}
	return nil
}

// Run repairs pods until ctx ends. It returns an error when only a new kubelet can.
func (k *Keeper) Run(ctx context.Context, node Node) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	err := errors.Join(watchMounts(ctx, k.changed.Raise),
		host.WatchKernel(ctx, unix.NETLINK_ROUTE, unix.RTMGRP_LINK, k.changed.Raise, unix.RTM_DELLINK))
	if err != nil {
		return err
	}
	wakeup.WatchDir(ctx, k.root, k.changed, retryDelay, func() bool {
		done, loss := k.inspect(ctx, node)
		if loss != nil {
			stop(fmt.Errorf("%w, which only a new start of the kubelet repairs", loss))
		}
		return done
	})
	return context.Cause(ctx)
}

func (k *Keeper) inspect(ctx context.Context, node Node) (done bool, loss error) {
	if refused := k.refused.Load(); refused != nil {
		return true, *refused
	}
	for path, seen := range k.startupFiles {
		k.startupFiles[path] = atomicfile.Exists(path)
		if seen && !k.startupFiles[path] {
			return true, fmt.Errorf("something deleted %s", path)
		}
	}
	damaged, err := k.findDamage(ctx)
	if err != nil {
		// The kubelet reports a runtime that is away.
		return false, nil
	}
	for id, found := range damaged {
		switch {
		case !found.inFiles || k.inherited[id].inFiles:
		case node.hasLost(ctx, found.sandbox):
			delete(damaged, id)
		default:
			return true, found.cause
		}
	}
	k.stop(ctx, damaged)
	return len(damaged) == 0, nil
}

func (k *Keeper) stop(ctx context.Context, damaged map[string]damage) {
	for _, found := range damaged {
		pod := found.sandbox.GetMetadata()
		k.log.Warn(fmt.Sprintf("restarting the pod %s/%s: %v", pod.GetNamespace(), pod.GetName(), found.cause))
	}
	if err := cri.StopPods(ctx, k.runtime, slices.Collect(maps.Keys(damaged))); err != nil && ctx.Err() == nil {
		k.log.Warn("cannot stop a damaged pod for now: " + err.Error())
	}
}

// watchMounts calls changed, until ctx ends, after each change of the mount table.
func watchMounts(ctx context.Context, changed func()) error {
	table, err := os.Open("/proc/self/mountinfo")
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { table.Close() })
	raw, err := table.SyscallConn()
	if err != nil {
		return err
	}
	go func() {
		// The kernel wakes the file's readers at each change. This ends when it is closed.
		_ = raw.Read(func(uintptr) bool {
			changed()
			return false
		})
	}()
	return nil
}
