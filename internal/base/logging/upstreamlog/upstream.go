// Package upstreamlog folds the logs of upstream components into knarr's.
package upstreamlog

import (
	"context"
	"log/slog"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"knarr/internal/base/logging"
)

// Components that start together trip over each other for a while, and for longer on a
// slow host. Their errors count as real after settleFactor times as long as the process
// took to get ready, within these bounds.
const (
	settleFactor  = 10
	minSettleTime = 45 * time.Second
	maxSettleTime = 10 * time.Minute
)

// Upstream receives the log records of upstream code. Unless verbose, it
// passes on only evictions and real errors, each at most once a minute.
type Upstream struct {
	log     *slog.Logger
	process string
	verbose bool
	started time.Time
	// startUp is the time.Duration that the process took to get ready, or 0 until then.
	startUp  atomic.Int64
	stopping <-chan struct{}
	repeats  *logging.Repeats
}

// New returns the filter for a process. Errors caused by shutting down,
// that is after ctx has ended, are dropped.
func New(ctx context.Context, log *slog.Logger, process string, verbose bool) *Upstream {
	return &Upstream{
		log: log, process: process, verbose: verbose,
		started: time.Now(), stopping: ctx.Done(), repeats: logging.NewRepeats(),
	}
}

// Ready notes that the process has got ready.
func (u *Upstream) Ready() { u.startUp.CompareAndSwap(0, int64(time.Since(u.started))) }

func (u *Upstream) settleTime() time.Duration {
	startUp := time.Duration(u.startUp.Load())
	if startUp == 0 {
		return maxSettleTime
	}
	return min(max(settleFactor*startUp, minSettleTime), maxSettleTime)
}

func (u *Upstream) record(level slog.Level, component, message string, details []any) {
	if notice := evictionNotice(message, details); notice != "" {
		logging.For(u.log, "kubelet").Warn(notice)
	}
	if !u.verbose && (level < slog.LevelError || !u.worthShowing(message, time.Now())) {
		return
	}
	if component == "" {
		component = u.callingComponent()
	}
	logging.For(u.log, component).Log(context.Background(), level, message, details...)
}

func (u *Upstream) worthShowing(message string, now time.Time) bool {
	select {
	case <-u.stopping:
		return false
	default:
	}
	starting := now.Sub(u.started) < u.settleTime()
	if containsAny(message, routineErrors()) || starting && containsAny(message, startUpErrors()) {
		return false
	}
	return u.repeats.Due(kindOf(message), now)
}

// callingComponent names the component from the call stack, because much of
// upstream logs through one global logger.
func (u *Upstream) callingComponent() string {
	owners := []struct{ prefix, component string }{
		{"k8s.io/kubernetes/pkg/kubelet", "kubelet"},
		{"k8s.io/kubernetes/cmd/kubelet", "kubelet"},
		{"k8s.io/cri-client", "kubelet"},
		{"k8s.io/kubernetes/pkg/proxy", "kube-proxy"},
		{"k8s.io/kubernetes/pkg/scheduler", "kube-scheduler"},
		{"k8s.io/kubernetes/pkg/controller/", "kube-controller-manager"},
		{"k8s.io/kubernetes/pkg/controlplane", "kube-apiserver"},
		{"k8s.io/apiserver/pkg/endpoints", "kube-apiserver"},
		{"k8s.io/apiserver/pkg/storage", "kube-apiserver"},
		{"k8s.io/kube-aggregator", "kube-apiserver"},
		{"k8s.io/apiextensions-apiserver", "kube-apiserver"},
		{"github.com/flannel-io/", "flannel"},
		{"github.com/k3s-io/kine/", "datastore"},
	}
	callers := make([]uintptr, 48)
	frames := runtime.CallersFrames(callers[:runtime.Callers(3, callers)])
	for more := true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		for _, owner := range owners {
			if strings.HasPrefix(frame.Function, owner.prefix) {
				return owner.component
			}
		}
	}
	return u.process
}

func containsAny(text string, parts []string) bool {
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(text, part) })
}
