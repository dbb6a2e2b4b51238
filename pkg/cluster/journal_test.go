package cluster

import (
	"encoding/json"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"testing"

	"knarr/internal/base/atomicfile"
	"knarr/pkg/daemons/config"
)

func TestMovesAreFinishedFromAnyStep(t *testing.T) {
	for done := range 5 {
		control := &config.Control{DataDir: t.TempDir()}
		at := func(name string) string { return filepath.Join(control.ServerDir(), name) }
		moves := []move{
			{at("db"), at("old/db")}, {at("log"), at("old/log")},
			{at("staged/db"), at("db")}, {at("staged/key"), at("key")},
		}
		journal, err := json.Marshal(moves)
		for _, m := range moves {
			err = errors.Join(err, atomicfile.Write(m.From, []byte(m.From), 0o600))
		}
		for _, m := range moves[:done] {
			err = errors.Join(err, atomicfile.Move(m.From, m.To))
		}
		err = errors.Join(err, atomicfile.Write(journalFile(control), journal, 0o600))
		if err := errors.Join(err, finishMoves(slog.New(slog.DiscardHandler), control)); err != nil {
			t.Fatal(err)
		}
		for _, m := range moves {
			if content, err := os.ReadFile(m.To); string(content) != m.From {
				t.Errorf("after %d moves, %s holds %q: %v", done, m.To, content, err)
			}
		}
		if atomicfile.Exists(journalFile(control)) || atomicfile.Exists(at("log")) {
			t.Errorf("after %d moves, something was left", done)
		}
	}
}
