package deploy

import (
	"bytes"
	"path/filepath"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"knarr/internal/addon/source"
	"knarr/internal/base/textfile"
	k3sv1 "knarr/pkg/apis/k3s/v1"
)

const maxSearchedBytes = 64 << 20

// moveSearch looks for an Addon's leftover objects in the files that cannot be
// parsed. It reads each file once, and again only if that changes.
type moveSearch struct {
	tracker *tracker
	// oldPath is the file that the objects have left.
	oldPath  string
	objects  []k3sv1.ManagedObject
	read     func(path string, limit int64) ([]byte, error)
	searched map[string]mentions
	// ignores, if set, rules out an Addon's file.
	ignores func(addon string) bool
}

// mentions are the names that a file held when it had this stamp.
type mentions struct {
	stamp string
	names map[string]bool
}

func newMoveSearch(tracker *tracker, oldPath string, objects []k3sv1.ManagedObject) *moveSearch {
	return &moveSearch{
		tracker: tracker, oldPath: oldPath, objects: objects, read: textfile.Read, searched: map[string]mentions{},
	}
}

// possibleNewFile returns a file that cannot be parsed but may hold the object: one
// that mentions its name, or a kustomization above the object's old file.
func (s *moveSearch) possibleNewFile(entry k3sv1.ManagedObject) string {
	for name, file := range s.tracker.unparsed() {
		if s.ignores != nil && s.ignores(name) {
			continue
		}
		isKustomization := strings.HasPrefix(strings.ToLower(filepath.Base(file.Path)), "kustomization")
		isAbove := strings.HasPrefix(s.oldPath, filepath.Dir(file.Path)+string(filepath.Separator))
		if isKustomization && isAbove || s.namesIn(file)[entry.Name] {
			return file.Path
		}
	}
	return ""
}

func (s *moveSearch) namesIn(file *source.File) map[string]bool {
	stamp, _ := file.Stamp()
	if known := s.searched[file.Path]; known.stamp == stamp {
		return known.names
	}
	names := map[string]bool{}
	for input := range sets.New(file.Inputs...).Insert(file.Path) {
		text, _ := s.read(input, maxSearchedBytes)
		for _, object := range s.objects {
			names[object.Name] = names[object.Name] || bytes.Contains(text, []byte(object.Name))
		}
	}
	s.searched[file.Path] = mentions{stamp, names}
	return names
}
