package compose

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/override"
	"github.com/compose-spec/compose-go/v2/tree"
)

// A section is a top-level key whose own keys are names that the user chooses.
type section string

const (
	services section = "services"
	volumes  section = "volumes"
	networks section = "networks"
	configs  section = "configs"
	secrets  section = "secrets"
	// topLevel stands for the keys beside the sections.
	topLevel section = ""
)

// An entry is one service, volume, network, config or secret, in the untyped form that compose-go merges.
// Paths lead from the entry to a value, as in "deploy.replicas".
type entry struct {
	section section
	name    string
	scope   scope
	fields  map[string]any
	places  map[string]Position
	// faults are kept by path, since they count only if that key of this entry is used in the end.
	faults map[string]Fault
	// resets are the keys tagged !reset or !override, which drop what an earlier file says.
	resets [][]string
}

func newEntry(section section, name string, at Position, s scope) *entry {
	return &entry{
		section: section, name: name, scope: s,
		fields: map[string]any{}, places: map[string]Position{"": at}, faults: map[string]Fault{},
	}
}

// at returns the place of a path or, failing that, of the nearest above it.
func (e *entry) at(path string) Position {
	for {
		if at, found := e.places[path]; found {
			return at
		}
		path = path[:max(strings.LastIndexByte(path, '.'), 0)]
	}
}

func (e *entry) fault(at Position, path, format string, args ...any) Fault {
	name := strings.Trim(fmt.Sprintf("%s.%s.%s", e.section, e.name, path), ".")
	return Fault{at, fmt.Sprintf("%.200s: ", name) + fmt.Sprintf(format, args...)}
}

// refuse keeps only the first fault of a key, which may be the cause of the others.
func (e *entry) refuse(path, format string, args ...any) {
	for earlier := range e.faults {
		if isAtOrBelow(earlier, path) {
			return
		}
	}
	if len(e.faults) < maxFaults {
		e.faults[path] = e.fault(e.at(path), path, format, args...)
	}
}

func isAtOrBelow(path, above string) bool { return path == above || strings.HasPrefix(path, above+".") }

func join(path, key string) string { return strings.TrimPrefix(path+"."+key, ".") }

// over returns the result of laying the entry over base. It changes neither.
func (e *entry) over(base *entry) *entry {
	merged := *e
	merged.fields, merged.faults = clone(base.fields).(map[string]any), maps.Clone(base.faults)
	for _, keys := range e.resets {
		parent := merged.fields
		for _, key := range keys[:len(keys)-1] {
			parent, _ = parent[key].(map[string]any)
		}
		delete(parent, keys[len(keys)-1])
		reset := strings.Join(keys, ".")
		maps.DeleteFunc(merged.faults, func(path string, _ Fault) bool { return isAtOrBelow(path, reset) })
	}
	merged.places, merged.resets = maps.Clone(base.places), slices.Concat(base.resets, e.resets)
	maps.Copy(merged.places, e.places)
	maps.Copy(merged.faults, e.faults)
	for key, value := range e.fields {
		value = clone(value)
		var err error
		if earlier := merged.fields[key]; earlier != nil {
			value, err = override.MergeYaml(earlier, value, tree.NewPath(string(e.section), "name", key))
		}
		if err != nil {
			merged.refuse(key, "it cannot be merged with line %d of %s: write both in the same form",
				base.at(key).Line, base.at(key).File)
			continue
		}
		merged.fields[key] = value
	}
	return &merged
}

func clone(value any) any {
	switch value := value.(type) {
	case map[string]any:
		fields := make(map[string]any, len(value))
		for key, field := range value {
			fields[key] = clone(field)
		}
		return fields
	case []any:
		items := make([]any, len(value))
		for i, item := range value {
			items[i] = clone(item)
		}
		return items
	}
	return value
}
