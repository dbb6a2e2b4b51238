package options

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
)

const maxProblemsShown = 50

// An origin is where a value was written. The zero value means a default.
type origin struct {
	// source is a file's path, a flag or a variable, as the user would write it.
	source string
	line   int
}

func (o origin) String() string {
	if o.line > 0 {
		return fmt.Sprintf("%s:%d", o.source, o.line)
	}
	return cmp.Or(o.source, "default")
}

func flagOrigin(name string) origin { return origin{source: dashed(name)} }

// problem returns one that is about no single option.
func (o origin) problem(message string) problem { return problem{at: o, message: message} }

type problem struct {
	at origin
	// option is the one concerned, or probably meant. It is empty for a problem
	// that could hide any option, such as a syntax error.
	option  string
	message string
}

func (p problem) String() string {
	if p.at.source == "" {
		return p.message
	}
	return p.at.String() + ": " + p.message
}

// about is a problem with a value of the named option.
func about(name string, at origin, message string) problem {
	if at.source != dashed(name) {
		message = name + ": " + message
	}
	return problem{at, name, message}
}

type problems []problem

func (ps problems) concern(name string) bool {
	return slices.ContainsFunc(ps, func(p problem) bool { return p.option == name })
}

// err lists the problems as one error, or returns nil for none.
func (ps problems) err() error {
	switch len(ps) {
	case 0:
		return nil
	case 1:
		return errors.New(ps[0].String())
	}
	sorted := slices.Clone(ps)
	slices.SortStableFunc(sorted, func(a, b problem) int {
		return cmp.Or(cmp.Compare(a.at.source, b.at.source), cmp.Compare(a.at.line, b.at.line))
	})
	lines := []string{fmt.Sprintf("the configuration has %d problems:", len(ps))}
	for _, p := range sorted[:min(len(sorted), maxProblemsShown)] {
		lines = append(lines, p.String())
	}
	if more := len(ps) - maxProblemsShown; more > 0 {
		lines = append(lines, fmt.Sprintf("and %d more", more))
	}
	return errors.New(strings.Join(lines, "\n  "))
}
