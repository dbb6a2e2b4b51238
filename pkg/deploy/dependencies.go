package deploy

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"knarr/internal/addon/source"
)

const dependsOnAnnotation = "knarr.io/depends-on"

// dependency is one entry of a depends-on annotation.
type dependency struct {
	addon    string
	position source.Position
}

// dependenciesOf needs the tracker's lock. An entry is an Addon's name, or its
// file's path below the directory.
func (t *tracker) dependenciesOf(file *source.File) []dependency {
	if file == nil {
		return nil
	}
	var found []dependency
	for _, object := range file.Objects {
		for entry := range strings.SplitSeq(object.Annotations[dependsOnAnnotation], ",") {
			entry = strings.TrimSpace(entry)
			if entry == "" {
				continue
			}
			byPath := source.Name(filepath.Clean(entry))
			if t.listing.Files[entry] == nil && t.listing.Files[byPath] != nil {
				entry = byPath
			}
			found = append(found, dependency{entry, object.Position})
		}
	}
	return found
}

// unmetDependency returns why an Addon's adapted content must not be applied yet, or nil.
func (t *tracker) unmetDependency(name string, content *source.File) *fault {
	t.mu.Lock()
	defer t.mu.Unlock()
	dependencies := t.dependenciesOf(content)
	visited := map[string]bool{}
	for _, needed := range dependencies {
		if path := t.pathTo(name, needed.addon, visited); path != nil {
			cycle := name + " -> " + strings.Join(path, " -> ")
			message := fmt.Sprintf("%s forms a cycle, %s: remove one of them", dependsOnAnnotation, cycle)
			return &fault{reasonCycle, needed.position, message}
		}
	}
	for _, needed := range dependencies {
		state := "is not Ready"
		switch file := t.listing.Files[needed.addon]; {
		case t.outcomes[needed.addon].ready:
			// The file may be another server's.
			continue
		case file == nil:
			state = "has no file"
		case file.Skipped || file.Disabled:
			state = "is skipped or disabled"
		}
		message := fmt.Sprintf("it depends on the Addon %s, which %s", needed.addon, state)
		return &fault{reasonWaitingForAddon, needed.position, message}
	}
	return nil
}

// worthWaitingFor reports whether other can be expected to make progress while self waits.
func (t *tracker) worthWaitingFor(other, self string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return !t.outcomes[other].failed && t.pathTo(self, other, map[string]bool{}) == nil
}

// pathTo returns a chain of dependencies that leads from an Addon to goal.
func (t *tracker) pathTo(goal, from string, visited map[string]bool) []string {
	if from == goal {
		return []string{goal}
	}
	if visited[from] {
		return nil
	}
	visited[from] = true
	for _, needed := range t.dependenciesOf(t.indexed(from)) {
		if rest := t.pathTo(goal, needed.addon, visited); rest != nil {
			return slices.Insert(rest, 0, from)
		}
	}
	return nil
}
