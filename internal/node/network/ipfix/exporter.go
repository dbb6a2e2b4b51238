// Package ipfix sends flow records to a collector, as RFC 7011 describes.
package ipfix

import (
	"cmp"
	"context"
	"errors"
	"hash/crc32"
	"io"
	"log/slog"
	"net"
	"sync/atomic"
	"time"

	"knarr/internal/base/retry"
	"knarr/internal/base/wakeup"
	"knarr/pkg/daemons/config"
)

const (
	// stallTime limits a connection attempt and each write.
	stallTime = 10 * time.Second
	// refusalTime is how long a closed UDP port gets to say so, before records are risked on it.
	refusalTime = 200 * time.Millisecond
	// refusalInterval is how often Linux says so. Asked more often, a closed port would seem open.
	refusalInterval = time.Second
	// templateLifetime is short so that a collector which has restarted can read the next poll's records.
	templateLifetime = time.Second
	// A pause after each burst of messages keeps a collector's socket from overflowing.
	burstMessages = 32
	burstPause    = 10 * time.Millisecond
)

// Exporter queues records, and sends them while the collector takes them.
type Exporter struct {
	collector config.FlowCollector
	domain    uint32
	queue     queue
	released  wakeup.Signal
	failure   atomic.Pointer[error]
}

// NewExporter derives the observation domain from the node's name, which tells apart nodes behind one NAT.
func NewExporter(collector config.FlowCollector, node string) *Exporter {
	return &Exporter{collector: collector, domain: crc32.ChecksumIEEE([]byte(node)), released: wakeup.New()}
}

// Offer takes all the records, or none if the queue is full. They wait for Flush.
func (e *Exporter) Offer(records []Record) bool { return e.queue.add(records) }

// Flush lets Run send what has been offered.
func (e *Exporter) Flush() {
	e.queue.release()
	e.released.Raise()
}

// Failure says why the collector gets nothing at present, or is nil.
func (e *Exporter) Failure() error {
	if failure := e.failure.Load(); failure != nil {
		return *failure
	}
	return nil
}

// Run sends until ctx ends, and connects again after any failure.
func (e *Exporter) Run(ctx context.Context, log *slog.Logger) {
	// Only the end of ctx ends this.
	_ = retry.Until(ctx, log, "the flow collector "+e.collector.String(), func() error {
		err := e.session(ctx)
		// Without the socket's own address, one cause gives one message.
		if failed, ok := errors.AsType[*net.OpError](err); ok {
			err = failed.Err
		}
		e.failure.Store(&err)
		retry.Pause(ctx, refusalInterval)
		return err
	})
}

// session always ends with an error.
func (e *Exporter) session(ctx context.Context) error {
	conn, err := (&net.Dialer{Timeout: stallTime}).DialContext(ctx, e.collector.Protocol, e.collector.Address)
	if err != nil {
		return err
	}
	ctx, end := context.WithCancelCause(ctx)
	context.AfterFunc(ctx, func() { conn.Close() })
	go func() {
		// A collector says nothing, so this returns when it has gone.
		_, err := io.Copy(io.Discard, conn)
		end(cmp.Or(err, errors.New("it has closed the connection")))
	}()
	end(e.send(ctx, conn))
	return context.Cause(ctx)
}

func (e *Exporter) send(ctx context.Context, conn net.Conn) error {
	write := func(message []byte) error {
		// This fails only for a connection that has ended, as the write then does.
		_ = conn.SetWriteDeadline(time.Now().Add(stallTime))
		_, err := conn.Write(message)
		return err
	}
	messages := stream{domain: e.domain}
	if err := write(messages.templates()); err != nil || !retry.Pause(ctx, refusalTime) {
		return err
	}
	e.failure.Store(nil)
	described := time.Now()
	for count := 1; ; count++ {
		for len(e.queue.front()) == 0 {
			if !e.released.Await(ctx) {
				return nil
			}
		}
		if e.collector.Protocol == "udp" && time.Since(described) >= templateLifetime {
			described = time.Now()
			if err := write(messages.templates()); err != nil {
				return err
			}
		}
		// A collector drops a message that was cut off, so its records can go into the next session.
		message, taken := messages.data(e.queue.front())
		if err := write(message); err != nil {
			return err
		}
		e.queue.remove(taken)
		if count%burstMessages == 0 && !retry.Pause(ctx, burstPause) {
			return nil
		}
	}
}
