package lab

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	// Not /tmp, which is often a small tmpfs.
	scratchParent = "/var/tmp"
	scratchPrefix = "knarr-lab-"
	cgroupRecord  = "cgroups.list"
)

// scratch is what a lab has that the kernel does not free by itself: a
// directory and cgroups. A janitor process removes both.
type scratch struct {
	dir     string
	cgroups cgroups

	janitor   *exec.Cmd
	lifeline  io.Closer
	complaint bytes.Buffer
}

func newScratch() (*scratch, error) {
	sweep()
	own, err := callerCgroups()
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp(scratchParent, scratchPrefix)
	if err != nil {
		return nil, err
	}
	s := &scratch{dir: dir, cgroups: own.child(filepath.Base(dir))}
	if err := s.startJanitor(); err != nil {
		return nil, errors.Join(err, os.Remove(dir))
	}
	err = os.WriteFile(filepath.Join(dir, cgroupRecord), []byte(strings.Join(s.cgroups.dirs(), "\n")), 0o600)
	if err == nil {
		err = s.cgroups.create()
	}
	if err != nil {
		return nil, errors.Join(err, s.remove())
	}
	return s, nil
}

// startJanitor hands the janitor a lock on the directory, which tells sweep
// that the lab is looked after.
func (s *scratch) startJanitor() error {
	lock, err := lockDir(s.dir)
	if err != nil {
		return err
	}
	defer discard(lock)
	if s.janitor, s.lifeline, err = helper(roleJanitor, s.dir); err != nil {
		return err
	}
	s.janitor.ExtraFiles = []*os.File{lock}
	s.janitor.Stderr = &s.complaint
	return s.janitor.Start()
}

func (s *scratch) remove() error {
	if err := errors.Join(s.lifeline.Close(), s.janitor.Wait()); err != nil {
		return fmt.Errorf("janitor (does TestMain call lab.Init?): %w: %s", err, &s.complaint)
	}
	return nil
}

// janitor removes a lab once its owner has finished or died.
func janitor(dir string) error {
	_, err := io.Copy(io.Discard, os.Stdin)
	return errors.Join(err, removeScratch(dir))
}

// sweep removes labs that lost their janitor too, as in a power cut. What it
// cannot remove harms no new lab, and the next sweep tries again.
func sweep() {
	// The record is written after the lock is taken, so a lab that is just
	// being made does not match.
	records, _ := filepath.Glob(filepath.Join(scratchParent, scratchPrefix+"*", cgroupRecord))
	for _, record := range records {
		dir := filepath.Dir(record)
		if lock, err := lockDir(dir); err == nil {
			_ = removeScratch(dir)
			discard(lock)
		}
	}
}

// lockDir locks a lab's directory. Anyone can make a look-alike in the
// parent, so it accepts only root's own.
func lockDir(dir string) (*os.File, error) {
	f, err := os.OpenFile(dir, os.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
	if err != nil {
		return nil, err
	}
	var stat unix.Stat_t
	err = unix.Fstat(int(f.Fd()), &stat)
	if err == nil && stat.Uid != 0 {
		err = fs.ErrPermission
	}
	if err == nil {
		err = unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB)
	}
	if err != nil {
		discard(f)
		return nil, fmt.Errorf("lock %s: %w", dir, err)
	}
	return f, nil
}

func removeScratch(dir string) error {
	record, err := os.ReadFile(filepath.Join(dir, cgroupRecord))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	// Cgroups go first: once they are gone, nothing writes files any more.
	err = poll(Patience, func() error {
		var errs []error
		for cgroup := range strings.SplitSeq(string(record), "\n") {
			if filepath.Base(cgroup) == filepath.Base(dir) {
				errs = append(errs, removeCgroup(cgroup))
			}
		}
		return errors.Join(errs...)
	})
	if err != nil {
		return err
	}
	return os.RemoveAll(dir)
}

// discard closes something that has no buffered writes to lose.
func discard(c io.Closer) { _ = c.Close() }
