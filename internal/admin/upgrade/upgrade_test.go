package upgrade

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"knarr/internal/admin/service"
	"knarr/internal/host/datadir"
	"knarr/internal/host/runstate"
	"knarr/internal/options"
)

// fakeSystem runs binaries whose last word is their version. The version "crashes"
// exits, "hangs" is never ready, and "migrates" raises the data's format and exits.
type fakeSystem struct {
	service.Manager
	binary, dataDir string
	state           runstate.State
	steps           []string
}

func binaryOf(version string) string { return "#!/bin/sh\n# " + version }

func (f *fakeSystem) Stop(context.Context) error {
	f.steps, f.state = append(f.steps, "stop"), runstate.State{}
	return nil
}

func (f *fakeSystem) Start(context.Context) error {
	content, err := os.ReadFile(f.binary)
	version := strings.TrimPrefix(string(content), binaryOf(""))
	f.steps = append(f.steps, "start "+version)
	f.state = runstate.State{
		Started: time.Now(), Running: true, Version: version, Children: []runstate.Child{{Ready: version != "hangs"}},
	}
	if version == "crashes" || version == "migrates" {
		f.state.Running, f.state.Failure = false, "no luck"
	}
	if version == "migrates" {
		return datadir.SetFormat(f.dataDir, "server", 2)
	}
	return err
}

func (f *fakeSystem) recordVersion(version string) error {
	f.steps = append(f.steps, "record "+version)
	return nil
}

func (f *fakeSystem) readState() runstate.State { return f.state }
func (*fakeSystem) ignoreSignals()              {}

func (*fakeSystem) removeRulesUnknownTo(context.Context, string, io.Writer) error { return nil }
func (*fakeSystem) Crashed(context.Context) bool                                  { return false }
func (*fakeSystem) Log(context.Context, time.Time) []string {
	return []string{"waiting for the API", "some other line"}
}

func runningA(t *testing.T) (Installation, *fakeSystem) {
	dir := t.TempDir()
	fake := &fakeSystem{binary: filepath.Join(dir, "knarr"), dataDir: dir}
	s := Installation{Out: io.Discard, Timeout: time.Minute, otherSystem: fake}
	s.Role, s.Config, s.Service.Binary = options.Server, &options.Config{}, fake.binary
	s.Config.Node.DataDir, s.Config.Control.Datastore.Dir = dir, filepath.Join(dir, "db")
	must(t, write(fake.binary, binaryOf("A")), datadir.SetFormat(dir, "server", 1), fake.Start(t.Context()))
	s.State, fake.steps = fake.state, nil
	return s, fake
}

func upgradeTo(t *testing.T, s *Installation, fake *fakeSystem, version string) error {
	next := filepath.Join(t.TempDir(), "knarr")
	must(t, write(next, binaryOf(version)))
	err := s.To(t.Context(), next, version, func() error {
		fake.steps = append(fake.steps, "undo")
		return nil
	})
	s.State = fake.state
	return err
}

func TestUpgradeSteps(t *testing.T) {
	const back = ", undo, stop, record A, stop, start A"
	for _, c := range []struct {
		version       string
		restoreData   bool
		then, failure string
	}{
		{"B", false, "", "<nil>"},
		{"crashes", false, back, "crashes failed, and A runs again: knarr exited: no luck"},
		{"hangs", false, back, "hangs failed, and A runs again: knarr was not ready in time (1m0s): waiting for"},
		{"migrates", false, ", undo", "going back failed too: server/ has format 2 by now, which A cannot read"},
		{"migrates", true, back, "migrates failed, and A runs again"},
	} {
		synctest.Test(t, func(t *testing.T) {
			s, fake := runningA(t)
			s.RestoreData = c.restoreData
			err := upgradeTo(t, &s, fake, c.version)
			want := fmt.Sprintf("stop, record %[1]s, stop, start %[1]s%s", c.version, c.then)
			if got := strings.Join(fake.steps, ", "); got != want || !strings.Contains(fmt.Sprint(err), c.failure) {
				t.Errorf("%+v: got %v, after: %s", c, err, got)
			}
			saved, _ := s.readPrevious()
			if saved.Version != "A" || saved.Next != c.version || saved.Unproven == s.State.Ready() {
				t.Errorf("%+v: the record is %+v", c, saved)
			}
			if format := datadir.Formats(fake.dataDir)["server"]; s.State.Ready() && format != 1 {
				t.Errorf("%+v: the data has format %d", c, format)
			}
		})
	}
}

func TestWhereARollbackLeads(t *testing.T) {
	for upgrades, want := range map[string]string{
		"":          "holds no earlier version to go back to",
		"B":         "runs A",
		"B C":       "runs B",
		"B crashes": "runs A",
		"crashes":   "A, from before the last upgrade, runs already",
	} {
		synctest.Test(t, func(t *testing.T) {
			s, fake := runningA(t)
			for version := range strings.FieldsSeq(upgrades) {
				if err := upgradeTo(t, &s, fake, version); (err != nil) != (version == "crashes") {
					t.Fatalf("%s: got %v", version, err)
				}
			}
			err := s.Rollback(t.Context())
			got := "runs " + fake.state.Version
			if err != nil {
				got = err.Error()
			}
			if !strings.Contains(got, want) {
				t.Errorf("after %q: got %s, want %s", upgrades, got, want)
			}
		})
	}
}

// The saved binary, of any version, reads this record to roll back.
func TestTheRollbackRecordKeepsItsFormat(t *testing.T) {
	s, _ := runningA(t)
	must(t, s.writePrevious(previous{Version: "A", Formats: map[string]int{"server": 1}, Snapshot: "s", Next: "B"}))
	const want = `{"version":"A","saved":"0001-01-01T00:00:00Z","formats":{"server":1},` +
		`"hasDatabase":false,"snapshot":"s","next":"B","unproven":false}`
	got, err := os.ReadFile(filepath.Join(s.Config.Node.DataDir, "data/previous/previous.json"))
	if err != nil || string(got) != want {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestSkewThatNeedsNoAPI(t *testing.T) {
	for _, c := range []struct {
		role     options.Role
		to, want string
	}{
		{options.Server, "v1.37.0+knarr1", "<nil>"},
		{options.Server, "v1.36.9+knarr1", "is an older minor version than v1.37.2+knarr1"},
		{options.Server, "v1.39.0+knarr1", "install each minor version in turn"},
		{options.Agent, "v1.35.0+knarr1", "<nil>"},
	} {
		var s Installation
		s.Role, s.Version = c.role, "v1.37.2+knarr1"
		if err := s.CheckSkew(t.Context(), c.to); !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}
