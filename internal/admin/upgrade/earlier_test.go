package upgrade

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"

	"knarr/internal/base/atomicfile"
	"knarr/internal/host/runstate"
	"knarr/internal/options"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func write(path, content string) error { return atomicfile.Write(path, []byte(content), 0o700) }

// upgradedFromA is a healthy host with version B.
func upgradedFromA(t *testing.T) Installation {
	s, dir := Installation{Out: io.Discard}, t.TempDir()
	s.Config = &options.Config{}
	s.Config.Node.DataDir, s.Config.Control.Datastore.Dir = dir, filepath.Join(dir, "db")
	s.Service.Binary = filepath.Join(dir, "knarr")
	s.State = runstate.State{Running: true, Version: "B", Children: []runstate.Child{{Ready: true}}}
	must(t, write(s.Service.Binary, "B"), write(s.previousBinary(), "A"),
		write(s.databaseCopy(), "data of A"), s.writePrevious(previous{Version: "A", Next: "B"}))
	return s
}

func assertLeadsTo(t *testing.T, s Installation, version string) {
	t.Helper()
	saved, _ := s.readPrevious()
	binary, _ := os.ReadFile(s.previousBinary())
	data, _ := os.ReadFile(s.databaseCopy())
	if saved.Version != version || string(binary) != version || string(data) != "data of "+version {
		t.Errorf("a rollback leads to %q, with the binary %q and %q; want %s", saved.Version, binary, data, version)
	}
}

// trial has the steps of an upgrade from B to C that is undone.
func trial(s Installation) []func() error {
	return []func() error{
		func() error { return atomicfile.Move(s.previousDir(), s.earlierDir()) },
		func() error { return atomicfile.Move(s.databaseCopy(), s.earlierCopy()) },
		s.saveBinary,
		func() error { return write(s.databaseCopy(), "data of B") },
		func() error { return s.writePrevious(previous{Version: "B", Next: "C", Unproven: true}) },
		s.markProven,
		func() error { return os.RemoveAll(s.previousDir()) },
		func() error { return atomicfile.Move(s.databaseCopy(), s.failedCopy()) },
		func() error { return atomicfile.Move(s.earlierCopy(), s.databaseCopy()) },
	}
}

func TestTheEarlierPointOutlastsACutAtAnyStep(t *testing.T) {
	for done := range len(trial(Installation{})) + 1 {
		s := upgradedFromA(t)
		for _, step := range trial(s)[:done] {
			must(t, step())
		}
		must(t, s.resolveInterrupted())
		assertLeadsTo(t, s, "A")
	}
}

func TestAnUpgradeThatCannotSaveKeepsTheEarlierPoint(t *testing.T) {
	s := upgradedFromA(t)
	must(t, write(s.database(), "not a database, so the copy fails"))
	if err := s.Stage(t.Context(), s.Service.Binary, "C", false); err == nil {
		t.Fatal("it was staged")
	}
	assertLeadsTo(t, s, "A")
}

func TestAnUnseenTrialIsDecidedByWhatRuns(t *testing.T) {
	for _, healthy := range []bool{true, false} {
		s := upgradedFromA(t)
		must(t, s.saveBinary(), write(s.databaseCopy(), "data of B"),
			s.writePrevious(previous{Version: "B", Next: "C", Unproven: true}), write(s.Service.Binary, "C"))
		s.State.Running = healthy
		must(t, s.resolveInterrupted())
		assertLeadsTo(t, s, "B")
		if atomicfile.Exists(s.earlierDir()) == healthy || atomicfile.Exists(s.earlierCopy()) == healthy {
			t.Errorf("with C healthy: %t, A is kept: %t", healthy, healthy)
		}
	}
}

func TestAUsersDirectoryIsNotTaken(t *testing.T) {
	s := upgradedFromA(t)
	mine := filepath.Join(s.earlierDir(), "notes")
	must(t, write(mine, "mine"), write(s.database(), "not a database"))
	if err := s.Stage(t.Context(), s.Service.Binary, "C", false); err == nil || !atomicfile.Exists(mine) {
		t.Errorf("the file is gone, or the upgrade went on: %v", err)
	}
}
