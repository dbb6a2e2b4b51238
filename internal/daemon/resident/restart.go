package resident

import (
	"context"
	"fmt"
	"math"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"knarr/internal/daemon/supervisor"
)

// largeJump is less than the hour by which certificates are backdated.
const largeJump = 30 * time.Minute

// awaitClockJump returns once the clock has been set far off its course, or the
// host has slept that long. Certificates, tokens and timers are then all in doubt.
func awaitClockJump(ctx context.Context) error {
	since := time.Now()
	for awaitClockChange(ctx) == nil {
		now := time.Now()
		if jump := now.Round(0).Sub(since.Round(0)) - now.Sub(since); jump.Abs() > largeJump {
			return supervisor.Outdated{Reason: fmt.Sprintf("the clock has jumped to %s", now.Format(time.DateTime))}
		}
	}
	<-ctx.Done()
	return context.Cause(ctx)
}

// awaitClockChange uses a timer that never fires, but that the kernel cancels at a change.
func awaitClockChange(ctx context.Context) error {
	fd, err := unix.TimerfdCreate(unix.CLOCK_REALTIME, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		return err
	}
	timer := os.NewFile(uintptr(fd), "clock")
	defer timer.Close()
	defer context.AfterFunc(ctx, func() { timer.Close() })()
	never := unix.ItimerSpec{Value: unix.NsecToTimespec(math.MaxInt64)}
	if err := unix.TimerfdSettime(fd, unix.TFD_TIMER_ABSTIME|unix.TFD_TIMER_CANCEL_ON_SET, &never, nil); err != nil {
		return err
	}
	// The error is the event.
	_, _ = timer.Read(make([]byte, 8))
	return ctx.Err()
}

func (r *resident) awaitRotation(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-r.rotated:
		return supervisor.Outdated{Reason: "certificates are to be rotated"}
	}
}
