package flows

import (
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"
)

// faults are the gaps in what the node knows. They go to the log, and to each reader while they matter.
type faults struct {
	log *slog.Logger

	mu      sync.Mutex
	always  []string
	byTopic map[string]fault
}

type fault struct {
	text         string
	at, loggedAt time.Time
}

func newFaults(log *slog.Logger) *faults { return &faults{log: log, byTopic: map[string]fault{}} }

// lasting notes a fault of the whole run.
func (f *faults) lasting(err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.log.Warn(err.Error())
	f.always = append(f.always, err.Error())
}

// passing notes a fault for as long as the connections of its time are shown.
func (f *faults) passing(topic string, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	latest := fault{text: err.Error(), at: time.Now(), loggedAt: f.byTopic[topic].loggedAt}
	if latest.at.Sub(latest.loggedAt) >= time.Minute {
		latest.loggedAt = latest.at
		f.log.Warn(latest.text)
	}
	f.byTopic[topic] = latest
}

func (f *faults) current() []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	texts := slices.Clone(f.always)
	for _, topic := range slices.Sorted(maps.Keys(f.byTopic)) {
		if latest := f.byTopic[topic]; time.Since(latest.at) < recentTime {
			texts = append(texts, latest.text+" (at "+latest.at.UTC().Format("15:04")+" UTC)")
		}
	}
	return texts
}
