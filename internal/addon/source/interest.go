package source

import (
	"errors"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// maxLinks is the kernel's bound on the links in one path.
const maxLinks = 40

// A place is a name in a watched directory, whichever path led there.
type place struct {
	watch int
	name  string
}

// An interest is what one pass over the tree wants to hear about. Each pass
// builds its own, so that watches follow directories that are replaced.
type interest struct {
	// inotify is nil if the kernel had none to spare.
	inotify *inotify
	// listed has every watch, and is true if any name in it may be an Addon.
	listed map[int]bool
	places map[place]bool
	// incomplete says that a watch could not be set.
	incomplete bool

	watches  map[string]int
	resolved map[string]string
}

func newInterest(n *inotify) *interest {
	return &interest{
		inotify: n, incomplete: n == nil,
		listed: map[int]bool{}, places: map[place]bool{}, watches: map[string]int{}, resolved: map[string]string{},
	}
}

func (in *interest) directory(path string) {
	if resolved, _ := in.follow(path); resolved != "" {
		if watch := in.watch(resolved); watch >= 0 {
			in.listed[watch] = true
		}
	}
}

func (in *interest) link(path string) { in.follow(path) }

func (in *interest) watch(dir string) int {
	watch, ok := in.watches[dir]
	if ok || in.inotify == nil {
		return watch
	}
	watch, err := in.inotify.add(dir)
	if err != nil {
		watch, in.incomplete = -1, true
	} else if _, ok := in.listed[watch]; !ok {
		in.listed[watch] = false
	}
	in.watches[dir] = watch
	return watch
}

func (in *interest) want(dir, name string) place {
	p := place{in.watch(dir), name}
	in.places[p] = true
	return p
}

// follow watches where path ends or breaks off, and each link on the way. It
// returns the resolved path, which is empty if there is none, and its place.
func (in *interest) follow(path string) (string, place) {
	path, err := filepath.Abs(path)
	if err != nil {
		in.incomplete = true
		return "", place{}
	}
	parent, name := filepath.Split(path)
	dir, ok := in.resolved[parent]
	if !ok {
		dir, _ = in.descend("/", parent)
		in.resolved[parent] = dir
	}
	if dir == "" {
		return "", place{}
	}
	return in.descend(dir, name)
}

func (in *interest) descend(dir, path string) (resolved string, last place) {
	links := 0
	for path != "" {
		var name string
		name, path, _ = strings.Cut(path, "/")
		next := filepath.Join(dir, name)
		if name == "" || name == "." || name == ".." {
			dir = next
			continue
		}
		target, err := os.Readlink(next)
		// EINVAL means that it exists and is no link.
		if path == "" || !errors.Is(err, unix.EINVAL) {
			last = in.want(dir, name)
			// Look again, now that a change cannot be missed.
			target, err = os.Readlink(next)
		}
		switch {
		case errors.Is(err, unix.EINVAL):
			dir = next
		case err != nil || links == maxLinks:
			return "", last
		default:
			links++
			if filepath.IsAbs(target) {
				dir = "/"
			}
			path = strings.TrimSuffix(target+"/"+path, "/")
		}
	}
	return dir, last
}

// covers says whether the event can change a listing.
func (in *interest) covers(e event) bool {
	listed, watched := in.listed[e.watch]
	switch {
	case !watched:
		return false
	case e.name == "" || in.places[place{e.watch, e.name}]:
		return true
	}
	// Known inputs are places, so a write to any other file does not matter.
	return listed && !isIgnored(e.name) && e.mask&(unix.IN_MODIFY|unix.IN_CLOSE_WRITE) == 0
}

// release removes the watches that next does not have.
func (in *interest) release(next *interest) {
	for watch := range in.listed {
		if _, kept := next.listed[watch]; !kept {
			in.inotify.remove(watch)
		}
	}
}
