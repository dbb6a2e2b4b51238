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
	// RepeatInterval is the least time between two log lines with the same message.
	RepeatInterval = time.Minute
	maxRemembered  = 1000
)

// Repeats rate-limits log messages: each passes once per RepeatInterval.
type Repeats struct {
	seed maphash.Seed

	mu    sync.Mutex
	shown map[uint64]time.Time
}

// NewRepeats returns a limiter that has seen no messages.
func NewRepeats() *Repeats { return &Repeats{seed: maphash.MakeSeed(), shown: map[uint64]time.Time{}} }

// Due reports whether to log the message now. Beyond maxRemembered different
// messages in one interval, the rest share a single limit.
func (r *Repeats) Due(message string, now time.Time) bool {
	const overflow = 0
	key := maphash.String(r.seed, message)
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
	isSeparator := func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }
	for word := range strings.FieldsFuncSeq(message, isSeparator) {
		if !strings.ContainsFunc(word, unicode.IsDigit) {
			shape.WriteString(word)
			shape.WriteByte(' ')
		}
	}
	return shape.String()
}
