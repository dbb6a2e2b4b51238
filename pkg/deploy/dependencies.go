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

// dependenciesOf needs the board's lock. An entry is an Addon's name, or its
// file's path below the directory.
func (b *board) dependenciesOf(name string) []dependency {
	file := b.parsed[name]
	if file == nil {
		return nil
	}
	var found []dependency
	for _, object := range file.Objects {
		for entry := range strings.SplitSeq(object.Annotations[dependsOnAnnotation], ",") {
			if entry = strings.TrimSpace(entry); entry == "" {
				continue
			}
			if byPath := source.Name(filepath.Clean(entry)); b.listing.Files[entry] == nil && b.listing.Files[byPath] != nil {
				entry = byPath
			}
			found = append(found, dependency{entry, object.Position})
		}
	}
	return found
}

// holdOn returns why a file must not be applied yet, or nil.
func (b *board) holdOn(name string) *fault {
	b.mu.Lock()
	defer b.mu.Unlock()
	dependencies := b.dependenciesOf(name)
	visited := map[string]bool{}
	for _, needed := range dependencies {
		if path := b.pathTo(name, needed.addon, visited); path != nil {
			return &fault{reason: reasonCycle, position: needed.position,
				message: fmt.Sprintf("%s forms a cycle, %s -> %s: remove one of them", dependsOnAnnotation, name, strings.Join(path, " -> "))}
		}
	}
	for _, needed := range dependencies {
		state := "is not Ready"
		switch file := b.listing.Files[needed.addon]; {
		case b.outcomes[needed.addon].ready:
			// The file may be another server's.
			continue
		case file == nil:
			state = "has no file"
		case file.Skipped || file.Disabled:
			state = "is skipped or disabled"
		}
		return &fault{reason: reasonWaitingForAddon, position: needed.position, message: fmt.Sprintf("it depends on the Addon %s, which %s", needed.addon, state)}
	}
	return nil
}

// worthWaitingFor reports whether other can be expected to get on while self waits.
func (b *board) worthWaitingFor(other, self string) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return !b.outcomes[other].failed && b.pathTo(self, other, map[string]bool{}) == nil
}

// pathTo returns a chain of dependencies that leads from an Addon to goal.
func (b *board) pathTo(goal, from string, visited map[string]bool) []string {
	if from == goal {
		return []string{goal}
	}
	if visited[from] {
		return nil
	}
	visited[from] = true
	for _, needed := range b.dependenciesOf(from) {
		if rest := b.pathTo(goal, needed.addon, visited); rest != nil {
			return slices.Insert(rest, 0, from)
		}
	}
	return nil
}
