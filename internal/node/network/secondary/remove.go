package secondary

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"

	"knarr/internal/base/atomicfile"
	"knarr/internal/base/retry"
	"knarr/internal/protocol/attach"
	"knarr/pkg/daemons/config"
)

// IsSetUp reports whether secondary networks have been on since the boot, and have not been taken down.
func IsSetUp() bool { return atomicfile.Exists(attach.Dir) }

// TakeDown removes all secondary interfaces, frees their addresses, and removes the bridges that knarr has made.
func TakeDown(ctx context.Context, node *config.Node) error {
	m := machineOf(node)
	errs := []error{m.removeIdleBridges()}
	for _, r := range m.records() {
		errs = append(errs, m.undo(ctx, r))
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}
	return os.RemoveAll(m.dir)
}

// SwitchOff calls TakeDown, since nobody would renew the leases or free the addresses of interfaces that stayed.
// The pods run on. Their annotation network-status is removed once the API answers.
func SwitchOff(ctx context.Context, log *slog.Logger, node *config.Node, api API) {
	for _, r := range machineOf(node).records() {
		if !r.Net.exists() {
			continue
		}
		log.Warn(fmt.Sprintf("--secondary-networks is off: pod %s loses its secondary interfaces", r.Pod))
		go func() {
			// This fails only when ctx ends, or the pod is no longer this node's.
			_ = retry.Until(ctx, log, "the API to drop the network status of pod "+r.Pod.String(), func() error {
				return api.publish(ctx, r.Pod, nil)
			})
		}()
	}
	if err := TakeDown(ctx, node); err != nil {
		log.Warn(err.Error())
	}
}
