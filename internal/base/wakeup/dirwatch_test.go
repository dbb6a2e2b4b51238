package wakeup

import (
	"context"
	"os"
	"path/filepath"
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
		err := WatchDir(ctx, dir, wake, time.Millisecond, func() bool {
			scans++
			if scans == 1 {
				return firstScan(dir, wake)
			}
			cancel()
			return true
		})
		cancel()
		if err != nil || scans != 2 {
			t.Errorf("%s: got %d scans, %v", name, scans, err)
		}
	}
}
