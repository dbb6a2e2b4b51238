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

	"knarr/internal/addon/adapt"
	"knarr/internal/addon/source"
	k3sv1 "knarr/pkg/apis/k3s/v1"
)

// tracker is what the workers share: the directory as last seen, and what each
// Addon needs to know about the others.
type tracker struct {
	root string
	wake func(addon string)

	mu      sync.Mutex
	listing source.Listing
	// parsed holds the last content of each active file that could be read. It
	// keeps its claims while the file is broken or being written.
	parsed map[string]*source.File
	// adapted has an entry for each of those files that has had a pass.
	adapted map[string]adaptedFile
	index   source.Index
	configs []adapt.Declaration
	// rootLost is set from when the directory is missed until it is seen again.
	rootLost bool
	// rootDevice changes when a disk under the directory is unmounted.
	rootDevice uint64
	// vanished holds the Addons whose files went with the directory.
	vanished map[string]bool
	// outcomes hold the last pass over each file as it is now.
	outcomes map[string]outcome
	// waiting holds the Addons that any change elsewhere may unblock.
	waiting map[string]bool
	states  map[string]*addonState
}

func newTracker(root string, wake func(string)) *tracker {
	entries, _ := os.ReadDir(root)
	return &tracker{
		root: root, wake: wake, rootDevice: deviceOf(root), rootLost: len(entries) == 0,
		parsed: map[string]*source.File{}, adapted: map[string]adaptedFile{}, vanished: map[string]bool{},
		outcomes: map[string]outcome{}, waiting: map[string]bool{}, states: map[string]*addonState{},
	}
}

// update takes a new listing and wakes the Addons that it affects. It returns
// the paths that have become unreadable.
func (t *tracker) update(listing source.Listing, existingAddons []string) (problems []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	old := t.listing
	t.listing = listing
	device := deviceOf(t.root)
	t.rootLost, t.rootDevice = t.rootLost || device != t.rootDevice, device
	for path, err := range listing.Unreadable {
		if old.Unreadable[path] == nil {
			problems = append(problems, fmt.Sprintf("nothing at or below %s is applied or pruned: %v", path, err))
		}
	}
	for name, file := range listing.Files {
		delete(t.vanished, name)
		if !file.Writing && file.Err == nil {
			t.parsed[name] = file
		}
		if file != old.Files[name] {
			// What depends on it must wait for the new content.
			delete(t.outcomes, name)
			t.wake(name)
		}
	}
	for _, name := range slices.AppendSeq(existingAddons, maps.Keys(old.Files)) {
		if listing.Files[name] != nil {
			continue
		}
		t.vanished[name] = t.vanished[name] || t.rootLost
		if old.Files[name] != nil {
			delete(t.outcomes, name)
		}
		if file := t.parsed[name]; file != nil && t.unreadableAbove(file.Path) == nil {
			delete(t.parsed, name)
		}
		t.wake(name)
	}
	t.rootLost = listing.Unreadable[t.root] != nil
	t.reindex()
	t.findConfigs(old)
	t.wakeWaitingLocked()
	return problems
}

func deviceOf(path string) uint64 {
	var stat unix.Stat_t
	if unix.Stat(path, &stat) != nil {
		return 0
	}
	return stat.Dev
}

// fileView is what the directory says about one Addon.
type fileView struct {
	// file is nil if there is none.
	file *source.File
	// unreadable says why it is not known whether the file exists.
	unreadable error
	vanished   bool
}

func (t *tracker) view(name, lastPath string) fileView {
	t.mu.Lock()
	defer t.mu.Unlock()
	seen := fileView{file: t.listing.Files[name], vanished: t.vanished[name]}
	if seen.file == nil {
		seen.unreadable = t.unreadableAbove(lastPath)
	}
	return seen
}

func (t *tracker) unreadableAbove(file string) error {
	for path, err := range t.listing.Unreadable {
		if path == t.root || path == file || strings.HasPrefix(file, path+string(filepath.Separator)) {
			return err
		}
	}
	return nil
}

// othersDeclaring returns the Addons other than self whose files declare an object.
func (t *tracker) othersDeclaring(key k3sv1.ObjectKey, self string) []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.DeleteFunc(t.index.Declaring(key), func(addon string) bool { return addon == self })
}

func (t *tracker) pathOf(name string) string {
	t.mu.Lock()
	defer t.mu.Unlock()
	if file := cmp.Or(t.listing.Files[name], t.parsed[name]); file != nil {
		return file.Path
	}
	return name
}

// stateOf returns what is remembered of an Addon. The queue gives each name to
// one worker at a time, so the result needs no lock.
func (t *tracker) stateOf(name string) *addonState {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.states[name] == nil {
		t.states[name] = &addonState{}
	}
	return t.states[name]
}

func (t *tracker) forget(name string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.states, name)
	delete(t.outcomes, name)
	delete(t.waiting, name)
	delete(t.vanished, name)
}

// outcome is what other Addons need to know of a pass.
type outcome struct{ ready, failed bool }

// publish records a pass over file, unless that has changed meanwhile.
func (t *tracker) publish(name string, file *source.File, result outcome, waiting bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if file != t.listing.Files[name] {
		return
	}
	delete(t.waiting, name)
	if old, known := t.outcomes[name]; !known || old != result {
		t.wakeWaitingLocked()
	}
	t.outcomes[name] = result
	if waiting {
		t.waiting[name] = true
	}
}

// unparsed returns the wanted files whose present content is not known, or cannot be adapted.
func (t *tracker) unparsed() map[string]*source.File {
	t.mu.Lock()
	defer t.mu.Unlock()
	files := map[string]*source.File{}
	for name, file := range t.listing.Files {
		if file.Writing || file.Err != nil || t.adapted[name].failed == file {
			files[name] = file
		}
	}
	return files
}

func (t *tracker) wakeWaiting() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.wakeWaitingLocked()
}

func (t *tracker) wakeWaitingLocked() {
	for name := range t.waiting {
		t.wake(name)
	}
}
