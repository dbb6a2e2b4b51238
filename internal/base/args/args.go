// Package args merges a daemon's built-in arguments with the user's.
package args

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Defaults maps flag names, without dashes, to built-in values.
type Defaults map[string]string

type mergeRule int

const (
	replaceValue mergeRule = iota
	appendValue
	prependValue
)

type argument struct {
	name, value string
	rule        mergeRule
}

func parse(text string) argument {
	name, value, hasValue := strings.Cut(text, "=")
	if !hasValue {
		value = "true"
	}
	// Kubernetes takes both spellings as one flag.
	name = strings.ReplaceAll(strings.TrimLeft(strings.TrimSpace(name), "-"), "_", "-")
	if bare, found := strings.CutSuffix(name, "+"); found {
		return argument{bare, value, appendValue}
	}
	if bare, found := strings.CutSuffix(name, "-"); found {
		return argument{bare, value, prependValue}
	}
	return argument{name, value, replaceValue}
}

// Name returns the name of the flag that a pass-through argument sets.
func Name(text string) string { return parse(text).name }

// Check reports whether text has the shape of a pass-through argument.
func Check(text string) error {
	if name := parse(text).name; name == "" || strings.ContainsAny(name, " \t\r\n") {
		return fmt.Errorf("%q is not a flag: write name=value, one flag for each entry", text)
	}
	return nil
}

// Merge returns --name=value arguments in name order. In extra, name=value
// replaces the built-in value and may repeat, name+=value follows it,
// name-=value precedes it, and a bare name means true.
func Merge(defaults Defaults, extra []string) []string {
	values := make(map[string][]string, len(defaults))
	for name, value := range defaults {
		values[name] = []string{value}
	}
	userSet := map[string]bool{}
	for _, text := range extra {
		arg := parse(text)
		switch {
		case arg.rule == prependValue:
			values[arg.name] = slices.Insert(values[arg.name], 0, arg.value)
		case arg.rule == appendValue || userSet[arg.name]:
			values[arg.name] = append(values[arg.name], arg.value)
		default:
			values[arg.name] = []string{arg.value}
		}
		userSet[arg.name] = true
	}
	var merged []string
	for _, name := range slices.Sorted(maps.Keys(values)) {
		for _, value := range values[name] {
			merged = append(merged, "--"+name+"="+value)
		}
	}
	return merged
}

// Take removes every use of a flag from extra and returns its last value.
func Take(extra []string, name string) (value string, rest []string) {
	for _, text := range extra {
		if arg := parse(text); arg.name == name {
			value = arg.value
		} else {
			rest = append(rest, text)
		}
	}
	return value, rest
}

// Value returns the last value that extra gives a flag, or nothing.
func Value(extra []string, name string) string {
	value, _ := Take(extra, name)
	return value
}

// Entries returns all that extra gives a flag which takes a list.
func Entries(extra []string, name string) (entries []string) {
	for _, text := range extra {
		if arg := parse(text); arg.name == name && arg.value != "" {
			entries = append(entries, strings.Split(arg.value, ",")...)
		}
	}
	return entries
}

// Displace removes the defaults that start with one of the prefixes, if extra gives the flag a value.
func (d Defaults) Displace(extra []string, flag string, prefixes ...string) {
	if Value(extra, flag) == "" {
		return
	}
	for _, prefix := range prefixes {
		maps.DeleteFunc(d, func(name, _ string) bool { return strings.HasPrefix(name, prefix) })
	}
}

// Strings renders each value with its String method.
func Strings[T fmt.Stringer](values []T) []string {
	texts := make([]string, len(values))
	for i, value := range values {
		texts[i] = value.String()
	}
	return texts
}

// List renders values the way list flags take them.
func List[T fmt.Stringer](values []T) string { return strings.Join(Strings(values), ",") }

// FirstOf lists the first few names and counts the rest.
func FirstOf(names []string, most int) string {
	if len(names) <= most {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
}

// Abridged returns the first few items, and one more that counts the rest.
func Abridged(items []string, most int) []string {
	if len(items) <= most {
		return items
	}
	return append(items[:most:most], fmt.Sprintf("and %d more", len(items)-most))
}
