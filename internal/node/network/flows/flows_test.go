package flows

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"knarr/internal/protocol/flow"
	"knarr/pkg/daemons/config"
)

func TestAKernelWithoutATableIsOnlyAWarning(t *testing.T) {
	n, log := newNode(t), slog.New(slog.DiscardHandler)
	listener, err := net.Listen("unix", filepath.Join(t.TempDir(), "s"))
	n.must(err)
	m := &Monitor{
		log: log, options: config.FlowOptions{PollInterval: time.Hour}, listener: listener,
		tracker: newTracker(n.names), faults: newFaults(log), kernelErr: errors.New("protocol not supported"),
	}
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	result := make(chan error, 1)
	go func() { result <- m.Run(ctx) }()

	reader, err := net.Dial("unix", listener.Addr().String())
	n.must(err)
	defer reader.Close()
	report, err := flow.ReadReport(reader)
	n.must(err)
	if got := strings.Join(report.Warnings, "\n"); !strings.Contains(got, "nf_conntrack_netlink: protocol not supported") {
		t.Errorf("the warnings are %q", got)
	}
	stop()
	if err := <-result; !errors.Is(err, context.Canceled) {
		t.Errorf("it ended with %v", err)
	}
}
