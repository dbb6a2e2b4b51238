package upgrade

import (
	"context"
	"errors"
	"io"
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"

	"knarr/internal/admin/installed"
	"knarr/internal/admin/service"
	"knarr/internal/admin/teardown"
	"knarr/internal/host/runstate"
)

// system is all that an upgrade touches outside the data directory and the service's binary.
type system interface {
	service.Manager
	readState() runstate.State
	recordVersion(version string) error
	ignoreSignals()
	removeRulesUnknownTo(ctx context.Context, version string, out io.Writer) error
}

type hostSystem struct{ service.Manager }

func (hostSystem) readState() runstate.State { return runstate.Read() }

func (hostSystem) ignoreSignals() { Uninterrupted() }

func (hostSystem) removeRulesUnknownTo(ctx context.Context, version string, out io.Writer) error {
	return (&teardown.Teardown{Out: out}).RemoveRulesUnknownTo(ctx, version)
}

func (hostSystem) recordVersion(version string) error {
	record, err := installed.Read()
	if err != nil {
		return err
	}
	record.Version = version
	return record.Write()
}

func (s Installation) system() system {
	if s.otherSystem != nil {
		return s.otherSystem
	}
	return hostSystem{s.Service.Manager()}
}

// Lock keeps a second install, upgrade or uninstall out until this process ends.
func Lock() error {
	// A directory that is always there, so that an uninstall leaves no lock file.
	dir, err := unix.Open("/etc", unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err == nil {
		err = unix.Flock(dir, unix.LOCK_EX|unix.LOCK_NB)
	}
	if errors.Is(err, unix.EWOULDBLOCK) {
		return errors.New("another install, upgrade or uninstall of knarr is under way: wait for it")
	}
	return err
}

// Uninterrupted lets a change finish or be undone although its terminal closes.
func Uninterrupted() {
	// Unlike ignoring them, this is not passed on to the service.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP, syscall.SIGINT, syscall.SIGTERM, syscall.SIGPIPE)
}
