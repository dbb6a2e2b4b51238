package containerd

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/sirupsen/logrus"

	"knarr/internal/base/atomicfile"
	"knarr/internal/base/retry"
	"knarr/internal/host"
)

// recoveryPause spaces out starts that fail in the same way.
const recoveryPause = 5 * time.Second

// recovery keeps the daemon from serving with a container missing from its list. The CRI
// plugin passes over any that it cannot load, and the kubelet would start a second copy. The
// plugin's log is the only sign of that, and it serves nothing until this hook has returned.
type recovery struct {
	*Daemon
	ctx     context.Context
	ended   chan<- error
	pause   time.Duration
	discard func(ctx context.Context, id string) error
}

func (*recovery) Levels() []logrus.Level { return []logrus.Level{logrus.ErrorLevel, logrus.FatalLevel} }

func (r *recovery) Fire(entry *logrus.Entry) error {
	cause, _ := entry.Data[logrus.ErrorKey].(error)
	switch {
	case cause == nil:
	case entry.Message == "Failed to load container":
		id, _ := entry.Data["container"].(string)
		r.notLoaded(id, cause)
	case entry.Level == logrus.FatalLevel && strings.Contains(cause.Error(), "failed to reserve container name"):
		// An earlier run lost sight of a container, and its name was given out again.
		if err := r.discardDuplicates(r.ctx); err != nil {
			r.restart("two containers have one name, and removing one failed: " + err.Error())
		}
		r.restart("two containers had one name, and one has been removed")
	case host.IsFull(cause) && strings.Contains(entry.Message, "TaskExit"):
		r.releaseReserve()
		r.missedExit.Raise()
	}
	return nil
}

func (r *recovery) notLoaded(id string, cause error) {
	if id == "" || !r.hasTask(id) {
		return
	}
	if isDamage(cause) {
		err := r.discard(r.ctx, id)
		if err == nil {
			r.log.Warn(fmt.Sprintf("ended the container %.12s, whose record is damaged, "+
				"so that the kubelet can replace it", id))
			return
		}
		cause = err
	}
	r.restart(fmt.Sprintf("containerd cannot take over a running container (%v)", cause))
}

// isDamage tells a record that will never load from trouble that may pass. The plugin
// cancels the loading of all containers when it fails to add one.
func isDamage(err error) bool {
	_, fromKernel := errors.AsType[syscall.Errno](err)
	interrupted := errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled)
	return errors.Is(err, fs.ErrNotExist) || !fromKernel && !interrupted
}

// restart never returns, since the plugin would then go on.
func (r *recovery) restart(reason string) {
	retry.Pause(r.ctx, r.pause)
	r.ended <- Restart{reason}
	select {}
}

func (d *Daemon) tasksDir() string {
	return filepath.Join(d.node.Containerd.State, "io.containerd.runtime.v2.task", criNamespace)
}

// hasTask is false for a container that certainly does not run.
func (d *Daemon) hasTask(id string) bool { return atomicfile.Exists(filepath.Join(d.tasksDir(), id)) }
