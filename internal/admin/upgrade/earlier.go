package upgrade

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"knarr/internal/base/atomicfile"
	"knarr/internal/release"
)

// An upgrade saves a rollback point in data/previous, where a binary of any version looks
// for it. Until the new version is healthy, the rollback point of the upgrade before
// waits in data/earlier, so that a failed upgrade does not lose it. A rollback point
// counts only while its record exists, and each step here can be repeated after a crash.

func (s Installation) earlierDir() string {
	return filepath.Join(s.Config.Node.DataDir, "data", "earlier")
}

func (s Installation) earlierCopy() string {
	return filepath.Join(s.Config.Control.Datastore.Dir, "before-earlier-upgrade.db")
}

func (s Installation) failedCopy() string {
	return filepath.Join(s.Config.Control.Datastore.Dir, "before-failed-upgrade.db")
}

// setAside clears the way for a new rollback point.
func (s Installation) setAside() error {
	_, waiting := readRecord(s.earlierDir())
	if _, found := s.readPrevious(); !found || waiting && release.Same(s.previousBinary(), s.CurrentBinary()) {
		// There is nothing to keep, or only the rollback point of an upgrade that was undone.
		return nil
	}
	if err := s.dropEarlier(); err != nil {
		return err
	}
	if err := atomicfile.Move(s.previousDir(), s.earlierDir()); err != nil {
		return err
	}
	return moveIfPresent(s.databaseCopy(), s.earlierCopy())
}

// reinstateEarlier gives up the latest rollback point, if there is one from before it.
func (s Installation) reinstateEarlier() error {
	earlier, waiting := readRecord(s.earlierDir())
	if !waiting {
		return nil
	}
	// The record goes first, so that it never describes another copy of the data.
	err := errors.Join(atomicfile.Remove(s.previousFile()), os.RemoveAll(s.previousDir()))
	if err == nil && atomicfile.Exists(s.earlierCopy()) {
		err = moveIfPresent(s.databaseCopy(), s.failedCopy())
	}
	if err == nil {
		err = moveIfPresent(s.earlierCopy(), s.databaseCopy())
	}
	if err == nil {
		err = atomicfile.Move(s.earlierDir(), s.previousDir())
	}
	if err != nil {
		return fmt.Errorf("cannot put back what the upgrade before this one saved: %w", err)
	}
	fmt.Fprintf(s.Out, "knarr upgrade --rollback still leads to %s, and --restore-data to the data of %s\n",
		earlier.Version, earlier.Saved.Format(time.RFC3339))
	return nil
}

func (s Installation) dropEarlier() error {
	if err := atomicfile.Remove(filepath.Join(s.earlierDir(), recordName)); err != nil {
		return err
	}
	return errors.Join(atomicfile.Remove(s.earlierCopy()), atomicfile.Remove(s.failedCopy()),
		os.RemoveAll(s.earlierDir()))
}

// resolveInterrupted finishes an upgrade whose outcome nobody saw: after a power cut,
// or an install that did not start the service.
func (s Installation) resolveInterrupted() error {
	if _, waiting := readRecord(s.earlierDir()); !waiting {
		return nil
	}
	switch _, found := s.readPrevious(); {
	case !found:
		return s.reinstateEarlier()
	case !s.State.Ready():
		return nil
	case !release.Same(s.previousBinary(), s.CurrentBinary()):
		return s.dropEarlier()
	case release.Same(s.previousBinary(), s.Service.Binary):
		return s.reinstateEarlier()
	}
	// The new binary is in place, and has yet to be started.
	return nil
}

func moveIfPresent(from, to string) error {
	if !atomicfile.Exists(from) {
		return nil
	}
	return atomicfile.Move(from, to)
}
