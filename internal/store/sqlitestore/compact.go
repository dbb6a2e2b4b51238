package sqlitestore

import (
	"context"
	"errors"

	"github.com/k3s-io/kine/pkg/server"
)

const (
	// markBytes of writes pass between two marks, and history is kept for maxMarks.
	markBytes = 1 << 20
	maxMarks  = 16
	// rowBytes is a row's share of the table and its indexes, without its value.
	rowBytes = 512
)

// historyBudget notes the revision after each mebibyte of writes.
type historyBudget struct {
	written int
	marks   []int64
	// marked is set until the next trim.
	marked bool
}

func (b *historyBudget) spend(bytes int, revision int64) {
	for b.written += bytes; b.written >= markBytes; b.written -= markBytes {
		b.marks, b.marked = append(b.marks, revision), true
	}
}

// trim drops the history that is over the budget.
func (w *writer) trim() {
	if !w.budget.marked {
		return
	}
	w.budget.marked = false
	var err error
	if over := len(w.budget.marks) - maxMarks; over > 0 {
		target := w.budget.marks[over-1]
		w.budget.marks = w.budget.marks[over:]
		// A backlog from before a restart is worked off over several marks.
		maxBatches := 4 * over * markBytes / rowBytes / batchRevisions
		for batches, more := 0, true; more && err == nil && batches < maxBatches; batches++ {
			more, err = w.compactBatch(target)
		}
	}
	if err := errors.Join(err, w.table.shortenLog(maxLogBytes)); err != nil {
		w.log.Warn("cannot trim the datastore for now: " + err.Error())
	}
}

// compactBatch marks the revisions as compacted before it deletes them, so that readers can tell.
func (w *writer) compactBatch(target int64) (more bool, err error) {
	w.mu.Lock()
	target = min(target, w.stored)
	w.compacted = max(w.compacted, target)
	w.mu.Unlock()
	return w.table.compactBatch(target)
}

// Compact serves the apiserver's regular request, and then gives space back. Writes go on between its steps.
func (s *Store) Compact(ctx context.Context, revision int64) (int64, error) {
	if current := s.now().revision; revision > current {
		return current, server.ErrFutureRev
	}
	for _, step := range []func(*writer) (more bool, err error){
		func(w *writer) (bool, error) { return w.compactBatch(revision) },
		func(w *writer) (bool, error) { return w.table.shrinkBatch() },
	} {
		for more := true; more; {
			task := func(w *writer) (err error) {
				more, err = step(w)
				return errors.Join(err, w.table.shortenLog(maxLogBytes))
			}
			if err := s.submit(ctx, request{operation: housekeeping, task: task}).err; err != nil {
				return 0, err
			}
		}
	}
	return s.CurrentRevision(ctx)
}
