// Package flows follows the connections of one node's pods, for `knarr flows` and for an IPFIX collector.
package flows

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"time"

	"k8s.io/client-go/kubernetes"

	"knarr/internal/node/network/conntrack"
	"knarr/internal/node/network/ipfix"
	"knarr/internal/node/network/netpol"
	"knarr/internal/protocol/flow"
	"knarr/internal/protocol/tunnel"
	"knarr/pkg/daemons/config"
)

const (
	// reportLifetime limits the polls that readers can cause.
	reportLifetime = time.Second
	sendTime       = time.Minute
)

// Config is what a Monitor works from.
type Config struct {
	Node *config.Node
	// AsController may list Pods and Nodes, and AsProxy Services.
	AsController, AsProxy kubernetes.Interface
	Denials               netpol.Denials
}

// Monitor feeds a tracker from the kernel, and answers the servers. All but the feeding happens in Run's goroutine.
type Monitor struct {
	log      *slog.Logger
	options  config.FlowOptions
	denials  <-chan netpol.Denial
	listener net.Listener
	tracker  *tracker
	// kernel is nil if it could not be opened, for the reason in kernelErr.
	kernel    *conntrack.Table
	kernelErr error
	// exporter is nil without a collector.
	exporter *ipfix.Exporter
	faults   *faults

	report   []byte
	reportAt time.Time
}

// Start must come before the first pod, since the kernel counts only connections that begin after it.
func Start(ctx context.Context, log *slog.Logger, c Config) (*Monitor, error) {
	m := &Monitor{log: log, options: c.Node.Features.Flows, denials: c.Denials.Packets, faults: newFaults(log)}
	if err := conntrack.HostAccounting().SwitchOn(); err != nil {
		m.faults.lasting(fmt.Errorf("connections may lack their counts: %w", err))
	}
	if c.Denials.Err != nil {
		m.faults.lasting(fmt.Errorf("denied connections are not seen: %w", c.Denials.Err))
	}
	names, err := watchDirectory(ctx, log, c)
	if err != nil {
		return nil, err
	}
	m.tracker = newTracker(names)
	if m.options.Collector.IsSet() {
		m.exporter = ipfix.NewExporter(m.options.Collector, c.Node.AgentConfig.NodeName)
		m.tracker.export = newExport(m.options, m.exporter, ledgerFile)
	} else if err := os.RemoveAll(ledgerFile); err != nil {
		return nil, err
	}
	m.listener, err = tunnel.ListenService(flow.Service)
	if err != nil {
		return nil, err
	}
	// The option is the whole cluster's, so a node whose kernel cannot serve it must still run its pods.
	m.kernel, m.kernelErr = conntrack.Open()
	return m, nil
}

// Remove undoes what an earlier run has done to the host.
func Remove() error {
	return errors.Join(conntrack.HostAccounting().Restore(),
		os.RemoveAll(ledgerFile), tunnel.RemoveService(flow.Service))
}

// Run works until ctx ends.
func (m *Monitor) Run(ctx context.Context) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	defer m.listener.Close()
	if m.exporter != nil {
		go m.exporter.Run(ctx, m.log)
	}
	m.tracker.names.awaitBriefly(ctx)
	m.poll()

	ended, readers := make(chan conntrack.Entry, 256), make(chan net.Conn)
	if m.kernel != nil {
		defer m.kernel.Close()
		go func() { fail(forward(ctx, ended, m.nextEnded)) }()
	}
	go func() { fail(forward(ctx, readers, m.listener.Accept)) }()
	ticker := time.NewTicker(m.options.PollInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-ticker.C:
			m.poll()
		case entry := <-ended:
			m.tracker.end(&entry, time.Now())
		case denial := <-m.denials:
			m.tracker.deny(denial, time.Now())
		case reader := <-readers:
			go send(reader, m.currentReport())
		}
	}
}

// forward passes on what next returns, until that fails or ctx ends.
func forward[T any](ctx context.Context, to chan<- T, next func() (T, error)) error {
	for {
		value, err := next()
		if err != nil {
			return err
		}
		select {
		case to <- value:
		case <-ctx.Done():
			return nil
		}
	}
}

func (m *Monitor) nextEnded() (conntrack.Entry, error) {
	for {
		entry, err := m.kernel.NextEnded()
		if !errors.Is(err, conntrack.ErrEventsLost) {
			return entry, err
		}
		m.faults.passing("events", fmt.Errorf("some connections lack their last packets, or are missing: %w", err))
	}
}

func (m *Monitor) dump(visit func(*conntrack.Entry)) error {
	if m.kernel == nil {
		return m.kernelErr
	}
	return m.kernel.Dump(visit)
}

func (m *Monitor) poll() {
	m.report = nil
	now := time.Now()
	untracked, err := m.tracker.poll(m.dump, now)
	if err != nil {
		m.faults.passing("table", fmt.Errorf("cannot read the kernel's connections, "+
			"for which it needs the module nf_conntrack_netlink: %w", err))
	}
	if untracked > 0 {
		m.faults.passing("limit", fmt.Errorf("connections beyond the first %d show only once they have ended", maxOpen))
	}
	if m.exporter == nil {
		return
	}
	if err := m.tracker.export.sendDue(m.tracker, now); err != nil {
		m.faults.passing("ledger", fmt.Errorf("a restart would lose the counts that are not yet exported: %w", err))
	}
	if m.tracker.export.takeDropped() > 0 {
		m.faults.passing("queue", errors.New("ended connections were dropped, since the collector's queue was full"))
	}
}

// currentReport is empty if it cannot be written, which its reader reports.
func (m *Monitor) currentReport() []byte {
	if m.report != nil && time.Since(m.reportAt) < reportLifetime {
		return m.report
	}
	m.poll()
	warnings := m.faults.current()
	if !m.tracker.names.synced() {
		warnings = append(warnings, "names may be missing: the node has not listed the Pods, Services and Nodes yet")
	}
	if m.exporter != nil {
		if err := m.exporter.Failure(); err != nil {
			warnings = append(warnings, fmt.Sprintf("the collector %s gets no records: %v", m.options.Collector, err))
		}
	}
	var report bytes.Buffer
	if err := flow.WriteReport(&report, warnings, m.tracker.sightings); err != nil {
		m.log.Warn("cannot report the flows: " + err.Error())
		return nil
	}
	m.report, m.reportAt = report.Bytes(), time.Now()
	return m.report
}

func send(reader net.Conn, report []byte) {
	defer reader.Close()
	// The reader reports a report that is cut off.
	_ = reader.SetDeadline(time.Now().Add(sendTime))
	_, _ = reader.Write(report)
}
