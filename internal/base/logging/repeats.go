package logging

import (
	"hash/maphash"
	"maps"
	"strings"
	"sync"
	"time"
	"unicode"
)

const (
	// RepeatInterval is the least time between two showings of one complaint.
	RepeatInterval = time.Minute
	maxRemembered  = 1000
)

// Repeats lets each complaint through once in a RepeatInterval.
type Repeats struct {
	seed maphash.Seed

	mu    sync.Mutex
	shown map[uint64]time.Time
}

// NewRepeats returns one that has seen nothing.
func NewRepeats() *Repeats { return &Repeats{seed: maphash.MakeSeed(), shown: map[uint64]time.Time{}} }

// Due reports whether to show the complaint now. Past maxRemembered different ones in
// an interval, the rest count as one.
func (r *Repeats) Due(complaint string, now time.Time) bool {
	const overflow = 0
	key := maphash.String(r.seed, complaint)
	r.mu.Lock()
	defer r.mu.Unlock()
	if _, known := r.shown[key]; !known && len(r.shown) >= maxRemembered {
		maps.DeleteFunc(r.shown, func(_ uint64, shown time.Time) bool { return now.Sub(shown) >= RepeatInterval })
		if len(r.shown) >= maxRemembered {
			key = overflow
		}
	}
	if shown, known := r.shown[key]; known && now.Sub(shown) < RepeatInterval {
		return false
	}
	r.shown[key] = now
	return true
}

// DiskFault returns the words in a message that say that a disk takes no writes, if any.
func DiskFault(message string) string {
	for _, fault := range []string{
		"no space left on device", "disk quota exceeded", "read-only file system",
		"database or disk is full", "readonly database", "disk I/O error", "database space exceeded",
	} {
		if strings.Contains(message, fault) {
			return fault
		}
	}
	return ""
}

// Shape drops each word that has a digit. Ids, revisions, times and the names of
// temporary files make one error look like many.
func Shape(message string) string {
	var shape strings.Builder
	for word := range strings.FieldsFuncSeq(message, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }) {
		if !strings.ContainsFunc(word, unicode.IsDigit) {
			shape.WriteString(word)
			shape.WriteByte(' ')
		}
	}
	return shape.String()
}
