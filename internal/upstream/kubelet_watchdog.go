package upstream

import (
	"context"
	"errors"
	"net"
	"os"
	"strconv"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"
)

// Watchdog stands in for systemd's, to which the kubelet reports while its main loop
// turns. Unlike its health endpoint, that needs no API and no port.
type Watchdog struct{ conn *net.UnixConn }

// NewWatchdog must come before the kubelet starts. It asks for a report at each interval.
func NewWatchdog(socket string, interval time.Duration) (Watchdog, error) {
	os.Remove(socket)
	conn, err := net.ListenUnixgram("unixgram", &net.UnixAddr{Name: socket})
	if err != nil {
		return Watchdog{}, err
	}
	// The kubelet reports twice within the time that it is given.
	limit := strconv.FormatInt((2 * interval).Microseconds(), 10)
	return Watchdog{conn}, errors.Join(
		os.Setenv("NOTIFY_SOCKET", socket),
		os.Setenv("WATCHDOG_USEC", limit),
		os.Setenv("WATCHDOG_PID", strconv.Itoa(os.Getpid())),
	)
}

// Run calls healthy for each report, until ctx ends.
func (w Watchdog) Run(ctx context.Context, healthy func()) error {
	defer context.AfterFunc(ctx, func() { w.conn.Close() })()
	message := make([]byte, 64)
	for {
		n, err := w.conn.Read(message)
		if err != nil {
			return err
		}
		if string(message[:n]) == daemon.SdNotifyWatchdog {
			healthy()
		}
	}
}
