package localpods

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"knarr/internal/base/atomicfile"
	"knarr/internal/base/wakeup"
)

// logLines passes on each line of a log.
type logLines chan string

func (l logLines) Write(line []byte) (int, error) {
	l <- string(line)
	return len(line), nil
}

func TestAWatchThatFailsIsReportedAndRetried(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	// No directory can be made below a file.
	obstacle := filepath.Join(t.TempDir(), "cni")
	dir := filepath.Join(obstacle, "results")
	check(os.WriteFile(obstacle, nil, 0o600))

	lines, changed, ended := make(logLines, 8), wakeup.New(), make(chan struct{})
	go func() {
		defer close(ended)
		watchDirs(ctx, slog.New(slog.NewTextHandler(lines, nil)), []string{dir}, changed.Raise)
	}()
	defer func() { cancel(); <-ended }()
	await := func(what string) {
		t.Helper()
		if !changed.Await(ctx) {
			t.Fatal("no call came " + what)
		}
	}

	select {
	case line := <-lines:
		if !strings.Contains(line, "waiting for a watch of the pods' network records: watch "+dir) {
			t.Errorf("the log has %s", line)
		}
	case <-ctx.Done():
		t.Fatal("the failure was not reported")
	}
	await("while the watch failed")
	await("at the next attempt")

	for _, lost := range []string{obstacle, dir} {
		check(os.Remove(lost))
		for !atomicfile.Exists(dir) {
			await("after the removal of " + lost)
		}
		// The first call may be the one that follows the new watch. The others can only come from events.
		for range 3 {
			check(os.WriteFile(filepath.Join(dir, "record"), nil, 0o600))
			check(os.Remove(filepath.Join(dir, "record")))
			await("for a record")
		}
	}
}
