package cluster

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"knarr/internal/base/atomicfile"
	"knarr/pkg/daemons/config"
)

// stagingName is the directory in which new data waits, beside the old.
const stagingName = ".staged"

// A restore or a migration replaces several files. It lists the renames in a
// journal first, so that the next start finishes them after an interruption.

type move struct{ From, To string }

func journalFile(control *config.Control) string {
	return filepath.Join(control.ServerDir(), "pending-moves.json")
}

// movesInto moves each path that exists into dir, keeping its name relative to home.
func movesInto(dir, home string, paths ...string) (moves []move) {
	for _, path := range paths {
		if atomicfile.Exists(path) {
			moves = append(moves, move{path, filepath.Join(dir, strings.TrimPrefix(path, home))})
		}
	}
	return moves
}

func commitMoves(control *config.Control, moves []move) error {
	// What is about to move in may not have been synced by its writer.
	unix.Sync()
	if err := atomicfile.WriteJSON(journalFile(control), moves); err != nil {
		return err
	}
	return replay(control, moves)
}

func finishMoves(log *slog.Logger, control *config.Control) error {
	text, err := os.ReadFile(journalFile(control))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	var moves []move
	if err := errors.Join(err, json.Unmarshal(text, &moves)); err != nil {
		return fmt.Errorf("%s: %w: remove it, and restore a snapshot", journalFile(control), err)
	}
	log.Info("finishing a restore or migration that was interrupted")
	return replay(control, moves)
}

// carryOut copies a file whose target is on another disk, as a manifest's may be.
func (m move) carryOut() error {
	if err := atomicfile.Move(m.From, m.To); !errors.Is(err, unix.EXDEV) {
		return err
	}
	file, err := os.Open(m.From)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err == nil {
		err = atomicfile.WriteFrom(m.To, file, info.Mode().Perm())
	}
	if err != nil {
		return err
	}
	return os.Remove(m.From)
}

// replay skips a move that is done: its target exists.
func replay(control *config.Control, moves []move) error {
	for _, m := range moves {
		if atomicfile.Exists(m.From) && !atomicfile.Exists(m.To) {
			if err := m.carryOut(); err != nil {
				return err
			}
		}
	}
	return os.Remove(journalFile(control))
}
