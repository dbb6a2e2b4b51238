package source

import (
	"context"
	"maps"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// settleTime gathers the events of one save. Later events do not extend it.
	settleTime = 50 * time.Millisecond
	// parseWait is how long a report waits for the files that are being parsed.
	parseWait = 100 * time.Millisecond
	// slowRescan covers what inotify cannot see, such as mounts and NFS.
	slowRescan = 30 * time.Second
	fastRescan = 2 * time.Second
	// parsers bounds the memory that loads take together.
	parsers = 4
)

// An entry is what the watcher knows of one Addon.
type entry struct {
	candidate
	file   *File
	inputs []input
	// named says that an event has named an input since the last load began.
	named, loading bool
}

type loaded struct {
	entry  *entry
	file   *File
	inputs []input
}

type watcher struct {
	root     string
	disables []string
	watches  *watchSet
	entries  map[string]*entry
	named    map[place]bool
	// overflowed says that events were lost.
	overflowed bool
	slots      chan struct{}
	results    chan loaded
}

// Watch calls changed with a complete listing, and again whenever it differs,
// until ctx ends. Calls do not overlap. Without inotify, it polls.
func Watch(ctx context.Context, root string, disables []string, changed func(Listing)) error {
	events := make(chan []event)
	notifier, err := openInotify()
	if err == nil {
		defer notifier.file.Close()
		go notifier.forward(ctx, events)
	}
	w := watcher{
		root: root, disables: disables, watches: newWatchSet(notifier), named: map[place]bool{},
		slots: make(chan struct{}, parsers), results: make(chan loaded),
	}
	var last *Listing
	due, soon := time.NewTimer(0), true
	defer due.Stop()
	hurry := func() {
		if !soon {
			soon = true
			due.Reset(settleTime)
		}
	}
	for {
		select {
		case <-ctx.Done():
			return nil
		case batch := <-events:
			if w.note(batch) {
				hurry()
			}
		case result := <-w.results:
			result.store()
			hurry()
		case <-due.C:
			listing, again := w.pass(ctx, last == nil)
			if ctx.Err() != nil {
				return nil
			}
			if last == nil || !listing.equal(*last) {
				last = &listing
				changed(Listing{Files: maps.Clone(listing.Files), Unreadable: maps.Clone(listing.Unreadable)})
			}
			soon = false
			due.Reset(w.rescanInterval(listing))
			if again {
				hurry()
			}
		}
	}
}

// note says whether any of the events matters.
func (w *watcher) note(events []event) (matters bool) {
	for _, e := range events {
		if e.mask&unix.IN_Q_OVERFLOW != 0 {
			w.overflowed, matters = true, true
		} else if w.watches.covers(e) {
			w.named[place{e.watch, e.name}], matters = true, true
		}
	}
	return matters
}

// pass walks the tree and loads what may have changed. It asks for another
// pass if a load may have found inputs that are not watched yet.
func (w *watcher) pass(ctx context.Context, first bool) (listing Listing, again bool) {
	watches := newWatchSet(w.watches.inotify)
	candidates, unreadable := walk(w.root, w.disables, watches)
	entries := make(map[string]*entry, len(candidates))
	started := map[*entry]bool{}
	for _, c := range candidates {
		e := w.entries[c.name]
		if e == nil || e.candidate != c {
			e = newEntry(c)
		}
		entries[c.name] = e
		if w.isStale(e, watches) {
			w.start(ctx, e)
			started[e] = true
		}
	}
	w.watches.release(watches)
	w.watches, w.entries, w.named, w.overflowed = watches, entries, map[place]bool{}, false

	again = w.await(ctx, started, first)
	listing = Listing{Files: make(map[string]*File, len(entries)), Unreadable: unreadable}
	for name, e := range entries {
		listing.Files[name] = e.file
	}
	return listing, again
}

func newEntry(c candidate) *entry {
	if c.skipped || c.disabled {
		file, _ := c.load(nil)
		return &entry{candidate: c, file: file}
	}
	// A stand-in, as a file that is left out while it is parsed would look deleted.
	file := &File{Name: c.name, Path: c.path, Writing: true, Inputs: []string{c.path}, consulted: []string{c.path}}
	return &entry{candidate: c, file: file, inputs: []input{{path: c.path}}}
}

// isStale watches the entry's inputs, and then says whether to load it.
func (w *watcher) isStale(e *entry, watches *watchSet) bool {
	for _, in := range e.inputs {
		_, place := watches.follow(in.path)
		e.named = e.named || w.named[place] || w.overflowed
	}
	changed := func(in input) bool { return stampOf(in.path) != in.stamp }
	return !e.loading && (e.named || slices.ContainsFunc(e.inputs, changed))
}

func (w *watcher) start(ctx context.Context, e *entry) {
	e.named, e.loading = false, true
	c, file, inputs := e.candidate, e.file, e.inputs
	go func() {
		select {
		case w.slots <- struct{}{}:
		case <-ctx.Done():
			return
		}
		file, inputs := reload(c, file, inputs)
		file.markFolder()
		<-w.slots
		select {
		case w.results <- loaded{e, file, inputs}:
		case <-ctx.Done():
		}
	}()
}

// reload keeps the old File if all its inputs still have the same content.
func reload(c candidate, old *File, inputs []input) (*File, []input) {
	current := make([]input, len(inputs))
	for i, in := range inputs {
		if in.digest != "" {
			current[i] = read(in.path).input
		}
		if in.digest == "" || current[i].digest != in.digest {
			return c.load(old.sections)
		}
	}
	return old, current
}

// await stores results until the started loads are done or parseWait has passed.
func (w *watcher) await(ctx context.Context, started map[*entry]bool, forever bool) (again bool) {
	var timeout <-chan time.Time
	if !forever {
		timeout = time.After(parseWait)
	}
	for len(started) > 0 {
		select {
		case result := <-w.results:
			again = again || result.file != result.entry.file || result.entry.named
			result.store()
			delete(started, result.entry)
		case <-timeout:
			return again
		case <-ctx.Done():
			return false
		}
	}
	return again
}

func (l loaded) store() {
	l.entry.file, l.entry.inputs, l.entry.loading = l.file, l.inputs, false
}

func (w *watcher) rescanInterval(listing Listing) time.Duration {
	if w.watches.incomplete || len(listing.Unreadable) > 0 {
		return fastRescan
	}
	for _, file := range listing.Files {
		if file.Writing {
			return fastRescan
		}
	}
	return slowRescan
}

func (l Listing) equal(other Listing) bool {
	return maps.Equal(l.Files, other.Files) &&
		maps.EqualFunc(l.Unreadable, other.Unreadable, func(a, b error) bool { return a.Error() == b.Error() })
}
