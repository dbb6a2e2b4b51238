package compose

import (
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/compose-spec/compose-go/v2/consts"
	"github.com/compose-spec/compose-go/v2/transform"
	"github.com/compose-spec/compose-go/v2/types"
)

// placeKey is the extension of a list item that holds its Position, since merging moves items.
const placeKey = "place"

func placeOf(extensions types.Extensions) Position {
	at, _ := extensions[placeKey].(Position)
	return at
}

// check puts an entry's fields into their long form, and removes and refuses those that cannot be used.
// It goes key by key and item by item, because compose-go's errors have no place and may quote a secret.
func (r *reader) check(e *entry) {
	c := checker{r, e, knownKeys(e.section)}
	for _, key := range slices.Sorted(maps.Keys(e.fields)) {
		value, valid := c.field(key, e.fields[key])
		e.fields[key] = value
		if !valid || value == nil {
			delete(e.fields, key)
		}
	}
	if external, isOldForm := e.fields["external"].(map[string]any); isOldForm {
		e.fields["external"], e.fields["name"] = true, external["name"]
	}
}

type checker struct {
	*reader
	entry *entry
	known map[string]shape
}

func (c checker) field(key string, value any) (any, bool) {
	if external, isOldForm := value.(map[string]any); key == "external" && isOldForm && c.known[key] != "" {
		return value, c.fits(external["name"], "name", "external.name")
	}
	if c.known[key] != items || value == nil {
		return c.longForm(key, value, key)
	}
	written, isList := value.([]any)
	if !isList && key != "env_file" {
		c.entry.refuse(key, "it must be %s", items)
		return nil, false
	}
	if !isList {
		written = []any{value}
	}
	var all []any
	for i, item := range written {
		path := join(key, strconv.Itoa(i))
		long, valid := c.longForm(key, []any{item}, path)
		expanded, _ := long.([]any)
		if key == "ports" {
			c.ports += len(expanded)
		}
		if c.ports > maxPorts {
			c.stop(c.entry.at(path), "the project has more than the limit of %d ports: use network_mode: host", maxPorts)
		}
		if !valid || c.stopped != nil {
			continue
		}
		for _, item := range expanded {
			fields := item.(map[string]any)
			fields[consts.Extensions] = map[string]any{placeKey: c.entry.at(path)}
			c.anchorPath(key, fields, path)
			all = append(all, fields)
		}
	}
	return all, true
}

func (c checker) longForm(key string, value any, path string) (any, bool) {
	if c.stopped != nil || c.known[key] == meaningless {
		return nil, false
	}
	var err error
	if c.known[key] != "" && value != nil {
		value, err = canonical(c.entry.section, key, value)
	}
	if err == nil && !c.fits(value, key, path) {
		return nil, false
	}
	if err == nil {
		err = decode(map[string]any{key: value}, typeOf(c.entry.section))
	}
	if err != nil {
		c.entry.refuse(path, "%s is not valid%s", culprit(err), example(key))
		return nil, false
	}
	if text, isText := value.(string); key == "file" && isText {
		value = c.localPath(text, path)
	}
	return value, true
}

func canonical(s section, key string, value any) (long any, err error) {
	defer recoverInto(&err)
	fields := map[string]any{key: value}
	switch s {
	case topLevel:
		fields, err = transform.Canonical(fields, false)
	case services:
		// The transformations work in place.
		_, err = transform.Canonical(map[string]any{string(s): map[string]any{"name": fields}}, false)
	}
	return fields[key], err
}

// recoverInto is for compose-go's functions, which expect values that a schema has checked.
func recoverInto(err *error) {
	if recover() != nil {
		*err = errors.New("a value has the wrong type")
	}
}

// fits checks a value and all below it. pattern is its key in the known keys.
func (c checker) fits(value any, pattern, path string) bool {
	want := c.known[pattern]
	if strings.HasSuffix(pattern, ".[]") {
		want = mapping
	}
	switch {
	case want == "":
		c.entry.refuse(path, "%s", refusal(c.entry.section, pattern))
		return false
	case value == nil && !strings.HasSuffix(pattern, ".[]"):
		return true
	case !hasShape(value, want):
		c.entry.refuse(path, "it must be %s", want)
		return false
	}
	fits := true
	switch want {
	case items:
		// The path has the item's number already.
		for _, item := range value.([]any) {
			fits = fits && c.fits(item, pattern+".[]", path)
		}
	case mapping:
		fields := value.(map[string]any)
		for _, key := range slices.Sorted(maps.Keys(fields)) {
			below := pattern + "." + key
			if c.known[pattern+".*"] != "" {
				below = pattern + ".*"
			} else if isExtension(key) || c.known[below] == meaningless {
				delete(fields, key)
				continue
			}
			fits = c.fits(fields[key], below, join(path, key)) && fits
		}
	}
	return fits
}

func hasShape(value any, want shape) bool {
	isNested := func(v any) bool { return !hasShape(v, scalar) }
	isNoText := func(v any) bool { _, isText := v.(string); return !isText }
	switch value := value.(type) {
	case map[string]any:
		return want == mapping || want == pairs && !slices.ContainsFunc(slices.Collect(maps.Values(value)), isNested)
	case []any:
		return want == items || want == list && !slices.ContainsFunc(value, isNested) ||
			(want == words || want == pairs) && !slices.ContainsFunc(value, isNoText)
	case string:
		return want == scalar || want == words
	}
	return want == scalar
}

// anchorPath makes an item's path independent of the file that it is in.
func (c checker) anchorPath(key string, item map[string]any, path string) {
	field := "path"
	if key == "volumes" && item["type"] == types.VolumeTypeBind {
		field = "source"
	}
	if text, isText := item[field].(string); isText && key != "include" {
		item[field] = c.localPath(text, path)
	}
}

func (c checker) localPath(text, path string) string {
	if strings.HasPrefix(text, "~") {
		c.entry.refuse(path, "~ is nobody's home here: write the whole path")
	}
	if text == "" {
		c.entry.refuse(path, "the path is empty")
	}
	return c.entry.scope.path(text)
}

func example(key string) string {
	switch key {
	case "ports":
		return `: write a port such as "8080:80" or "127.0.0.1:5353:53/udp"`
	case "volumes":
		return ": write a mount such as data:/data or ./site:/site:ro"
	case "command", "entrypoint":
		return ": close its quotes, or write it as a list"
	case "healthcheck", "stop_grace_period":
		return ": a duration needs a unit, as in 30s"
	case "mem_limit", "mem_reservation", "shm_size":
		return ": write a size such as 512m"
	case "environment":
		return ": write NAME=value, with no space before the ="
	}
	return ": see the Compose specification for its form"
}
