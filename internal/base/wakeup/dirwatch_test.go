package wakeup

import (
	"context"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"
)

func TestWhatBringsASecondScan(t *testing.T) {
	for name, firstScan := range map[string]func(dir string, wake Signal) (done bool){
		"a new file": func(dir string, _ Signal) bool {
			if err := os.WriteFile(filepath.Join(dir, "new"), nil, 0o600); err != nil {
				t.Error(err)
			}
			return true
		},
		"a signal": func(_ string, wake Signal) bool {
			wake.Raise()
			return true
		},
		"unfinished work": func(string, Signal) bool { return false },
	} {
		// This ends before the periodic scan could stand in.
		ctx, cancel := context.WithTimeout(t.Context(), rescanInterval/2)
		dir, wake, scans := filepath.Join(t.TempDir(), "absent"), New(), 0
		WatchDir(ctx, dir, wake, time.Millisecond, func() bool {
			scans++
			if scans == 1 {
				return firstScan(dir, wake)
			}
			cancel()
			return true
		})
		cancel()
		if scans != 2 {
			t.Errorf("%s: got %d scans", name, scans)
		}
	}
}

func TestScansGoOnUntilThereIsAnInotifyInstance(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), rescanInterval/2)
	defer cancel()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	// This process's limit on open files gives the same error as the host's limit on instances.
	dir, usual := t.TempDir(), syscall.Rlimit{}
	check(syscall.Getrlimit(syscall.RLIMIT_NOFILE, &usual))
	check(syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Max: usual.Max}))
	lift := func() { check(syscall.Setrlimit(syscall.RLIMIT_NOFILE, &usual)) }
	defer lift()

	scans, written := 0, time.Time{}
	WatchDir(ctx, dir, nil, time.Millisecond, func() bool {
		scans++
		switch scans {
		case 2:
			lift()
		case 3:
			written = time.Now()
			check(os.WriteFile(filepath.Join(dir, "new"), nil, 0o600))
		case 4:
			if time.Since(written) < settleTime {
				t.Error("the last scan came from a retry, and not from the new file")
			}
			cancel()
		}
		return true
	})
	if scans != 4 {
		t.Errorf("got %d scans, want 4", scans)
	}
}
