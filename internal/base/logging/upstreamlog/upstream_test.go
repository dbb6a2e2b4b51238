package upstreamlog

import (
	"io"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"

	"knarr/internal/base/logging"
)

func TestWhichErrorsShow(t *testing.T) {
	upstream := New(t.Context(), logging.New(io.Discard, false), "node", false)
	upstream.Ready()
	const noCSINode = "Failed to initialize CSINode: error updating CSINode annotation: timed out waiting for the condition; caused by: "
	for _, step := range []struct {
		after   time.Duration
		message string
		shown   bool
	}{
		{0, "disk on fire", true},
		{time.Second, "disk on fire", false},
		{time.Second, "network: cni plugin not initialized", false},
		{minSettleTime, "network: cni plugin not initialized", true},
		{time.Second, noCSINode + `nodes "a" not found`, false},
		{time.Second, noCSINode + "csinodes.storage.k8s.io is forbidden", true},
		{minSettleTime, noCSINode + `nodes "a" not found`, true},
		{logging.RepeatInterval, "disk on fire", true},
		{0, "failed to stop container 3fa9c1 after 2.5s", true},
		{0, "failed to stop container 77be02 after 10s", false},
		{0, "error in txn: key:/registry/pods/a: database or disk is full", true},
		{0, "Failed to update lease: database or disk is full", false},
		{0, "write /var/log/pods/x: no space left on device", true},
		{0, "failed to list Pods: dial tcp 127.0.0.1:6443: connect: connection refused", true},
		{0, "failed to list Nodes: dial tcp 127.0.0.1:6443: connect: connection refused", false},
		{0, "failed to call a webhook: dial tcp 10.43.0.9:443: connect: connection refused", true},
	} {
		if shown := upstream.worthShowing(step.message, upstream.started.Add(step.after)); shown != step.shown {
			t.Errorf("%q after %s: shown = %v", step.message, step.after, shown)
		}
	}
}

func TestASlowStartHasLongerToSettle(t *testing.T) {
	for startUp, want := range map[time.Duration]time.Duration{
		0: maxSettleTime, time.Second: minSettleTime, 20 * time.Second: 200 * time.Second, time.Hour: maxSettleTime,
	} {
		upstream := New(t.Context(), logging.New(io.Discard, false), "node", false)
		upstream.startUp.Store(int64(startUp))
		const message = "network: cni plugin not initialized"
		if upstream.worthShowing(message, upstream.started.Add(want-time.Second)) ||
			!upstream.worthShowing(message, upstream.started.Add(want)) {
			t.Errorf("after a start of %s, the error does not begin to show at %s", startUp, want)
		}
	}
}

func TestEvictionsShow(t *testing.T) {
	var out strings.Builder
	kubelet := logr.New(&klogSink{upstream: New(t.Context(), logging.New(&out, false), "node", false)})
	for _, pod := range []string{"a", "b"} {
		kubelet.Info("Eviction manager: must evict pod(s) to reclaim", "resourceName", "ephemeral-storage")
		kubelet.Info("Eviction manager: pods ranked for eviction")
		kubelet.Info("Eviction manager: pod is evicted successfully", "pod", klog.KRef("default", pod))
	}
	log := out.String()
	if strings.Count(log, "\n") != 3 || !strings.Contains(log, "short of disk space") ||
		!strings.Contains(log, "evicted the pod default/b") {
		t.Errorf("the log is:\n%s", log)
	}
}
