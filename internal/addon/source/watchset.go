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

// A watchSet holds the inotify watches of one pass over the tree. Each pass
// builds its own, so that watches follow directories that are replaced.
type watchSet struct {
	// inotify is nil if the kernel had none to spare.
	inotify *inotify
	// listed has every watch, and is true if any name in it may be an Addon.
	listed map[int]bool
	places map[place]bool
	// incomplete says that a watch could not be set.
	incomplete bool

	byPath   map[string]int
	resolved map[string]string
}

func newWatchSet(n *inotify) *watchSet {
	return &watchSet{
		inotify: n, incomplete: n == nil,
		listed: map[int]bool{}, places: map[place]bool{}, byPath: map[string]int{}, resolved: map[string]string{},
	}
}

func (s *watchSet) directory(path string) {
	if resolved, _ := s.follow(path); resolved != "" {
		if watch := s.watch(resolved); watch >= 0 {
			s.listed[watch] = true
		}
	}
}

func (s *watchSet) link(path string) { s.follow(path) }

func (s *watchSet) watch(dir string) int {
	watch, ok := s.byPath[dir]
	if ok || s.inotify == nil {
		return watch
	}
	watch, err := s.inotify.add(dir)
	if err != nil {
		watch, s.incomplete = -1, true
	} else if _, ok := s.listed[watch]; !ok {
		s.listed[watch] = false
	}
	s.byPath[dir] = watch
	return watch
}

func (s *watchSet) want(dir, name string) place {
	p := place{s.watch(dir), name}
	s.places[p] = true
	return p
}

// follow watches where path ends or breaks off, and each link on the way. It
// returns the resolved path, which is empty if there is none, and its place.
func (s *watchSet) follow(path string) (string, place) {
	path, err := filepath.Abs(path)
	if err != nil {
		s.incomplete = true
		return "", place{}
	}
	parent, name := filepath.Split(path)
	dir, ok := s.resolved[parent]
	if !ok {
		dir, _ = s.descend("/", parent)
		s.resolved[parent] = dir
	}
	if dir == "" {
		return "", place{}
	}
	return s.descend(dir, name)
}

func (s *watchSet) descend(dir, path string) (resolved string, last place) {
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
			last = s.want(dir, name)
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
func (s *watchSet) covers(e event) bool {
	listed, watched := s.listed[e.watch]
	switch {
	case !watched:
		return false
	case e.name == "" || s.places[place{e.watch, e.name}]:
		return true
	}
	// Known inputs are places, so a write to any other file does not matter.
	return listed && !isIgnored(e.name) && e.mask&(unix.IN_MODIFY|unix.IN_CLOSE_WRITE) == 0
}

// release removes the watches that next does not have.
func (s *watchSet) release(next *watchSet) {
	for watch := range s.listed {
		if _, kept := next.listed[watch]; !kept {
			s.inotify.remove(watch)
		}
	}
}
