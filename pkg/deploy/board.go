package deploy

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"knarr/internal/addon/source"
	k3sv1 "knarr/pkg/apis/k3s/v1"
)

// board is what the workers share: the directory as last seen, and what each
// Addon needs to know about the others.
type board struct {
	root string
	wake func(addon string)

	mu      sync.Mutex
	listing source.Listing
	// parsed holds the last content of each active file that could be read. It
	// keeps its claims while the file is broken or being written.
	parsed map[string]*source.File
	index  source.Index
	// rootLost is set from when the directory is missed until it is seen again,
	// and vanished holds the Addons whose files went with it.
	rootLost bool
	// rootDevice changes when a disk under the directory is unmounted.
	rootDevice uint64
	vanished   map[string]bool
	// outcomes hold the last pass over each file as it is now.
	outcomes map[string]outcome
	// waiting holds the Addons that any change elsewhere may unblock.
	waiting  map[string]bool
	memories map[string]*memory
}

func newBoard(root string, wake func(string)) *board {
	entries, _ := os.ReadDir(root)
	return &board{
		root: root, wake: wake, rootDevice: deviceOf(root), rootLost: len(entries) == 0,
		parsed: map[string]*source.File{}, vanished: map[string]bool{},
		outcomes: map[string]outcome{}, waiting: map[string]bool{}, memories: map[string]*memory{},
	}
}

// update takes a new listing and wakes the Addons that it affects. It returns
// the paths that have become unreadable.
func (b *board) update(listing source.Listing, existingAddons []string) (problems []string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	old := b.listing
	b.listing = listing
	device := deviceOf(b.root)
	b.rootLost, b.rootDevice = b.rootLost || device != b.rootDevice, device
	for path, err := range listing.Unreadable {
		if old.Unreadable[path] == nil {
			problems = append(problems, fmt.Sprintf("nothing at or below %s is applied or pruned: %v", path, err))
		}
	}
	for name, file := range listing.Files {
		delete(b.vanished, name)
		if !file.Writing && file.Err == nil {
			b.parsed[name] = file
		}
		if file != old.Files[name] {
			// What depends on it must wait for the new content.
			delete(b.outcomes, name)
			b.wake(name)
		}
	}
	for _, name := range slices.AppendSeq(existingAddons, maps.Keys(old.Files)) {
		if listing.Files[name] != nil {
			continue
		}
		b.vanished[name] = b.vanished[name] || b.rootLost
		if old.Files[name] != nil {
			delete(b.outcomes, name)
		}
		if file := b.parsed[name]; file != nil && b.unreadableAbove(file.Path) == nil {
			delete(b.parsed, name)
		}
		b.wake(name)
	}
	b.rootLost = listing.Unreadable[b.root] != nil
	b.index = source.NewIndex(b.parsed)
	b.wakeWaitingLocked()
	return problems
}

func deviceOf(path string) uint64 {
	var stat unix.Stat_t
	if unix.Stat(path, &stat) != nil {
		return 0
	}
	return stat.Dev
}

// view is what the directory says about one Addon.
type view struct {
	// file is nil if there is none.
	file *source.File
	// unreadable says why it is not known whether the file exists.
	unreadable error
	vanished   bool
}

func (b *board) view(name, lastPath string) view {
	b.mu.Lock()
	defer b.mu.Unlock()
	seen := view{file: b.listing.Files[name], vanished: b.vanished[name]}
	if seen.file == nil {
		seen.unreadable = b.unreadableAbove(lastPath)
	}
	return seen
}

func (b *board) unreadableAbove(file string) error {
	for path, err := range b.listing.Unreadable {
		if path == b.root || path == file || strings.HasPrefix(file, path+string(filepath.Separator)) {
			return err
		}
	}
	return nil
}

// othersDeclaring returns the Addons other than self whose files declare an object.
func (b *board) othersDeclaring(key k3sv1.ObjectKey, self string) []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.DeleteFunc(b.index.Declaring(key), func(addon string) bool { return addon == self })
}

func (b *board) pathOf(name string) string {
	b.mu.Lock()
	defer b.mu.Unlock()
	if file := cmp.Or(b.listing.Files[name], b.parsed[name]); file != nil {
		return file.Path
	}
	return name
}

// memory returns what is remembered of an Addon. The queue gives each name to
// one worker at a time, so the result needs no lock.
func (b *board) memory(name string) *memory {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.memories[name] == nil {
		b.memories[name] = &memory{}
	}
	return b.memories[name]
}

func (b *board) forget(name string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.memories, name)
	delete(b.outcomes, name)
	delete(b.waiting, name)
	delete(b.vanished, name)
}

// outcome is what other Addons need to know of a pass.
type outcome struct{ ready, failed bool }

// publish records a pass over file, unless that has changed meanwhile.
func (b *board) publish(name string, file *source.File, result outcome, waiting bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if file != b.listing.Files[name] {
		return
	}
	delete(b.waiting, name)
	if old, known := b.outcomes[name]; !known || old != result {
		b.wakeWaitingLocked()
	}
	b.outcomes[name] = result
	if waiting {
		b.waiting[name] = true
	}
}

// unparsed returns the wanted files whose present content is not known.
func (b *board) unparsed() map[string]*source.File {
	b.mu.Lock()
	defer b.mu.Unlock()
	files := map[string]*source.File{}
	for name, file := range b.listing.Files {
		if file.Writing || file.Err != nil {
			files[name] = file
		}
	}
	return files
}

func (b *board) wakeWaiting() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.wakeWaitingLocked()
}

func (b *board) wakeWaitingLocked() {
	for name := range b.waiting {
		b.wake(name)
	}
}
