// Package compose turns a Compose project into Kubernetes objects. It does not talk to a cluster.
//
// compose-go supplies the syntax: variables, env files, short forms, merging and the types. Its package
// loader is left out. That reads files behind the watcher's back, has no line numbers, quotes values in
// its errors, and links a schema validator that builds its meta-schemas at the start of every process.
package compose

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/runtime"
)

// Source says where a project is.
type Source struct {
	// Paths are the Compose file and then its override file, if any.
	Paths []string
	// Name is the project's name unless it gives one itself.
	Name string
	// ManifestsDir is the absolute path of the manifests directory that holds the project, if one does.
	ManifestsDir string
	Files        Files
}

// Files is how a project's files are read, so that the caller can watch them.
type Files interface {
	Read(path string) ([]byte, error)
	// Parse splits text into its YAML documents. Render passes its error on.
	Parse(path string, text []byte) ([]Document, error)
}

// Document is the syntax tree of one YAML document.
type Document struct {
	Root *yaml.Node
	// FirstLine is the line of the file that is the tree's line 1.
	FirstLine int
}

// Result is what a project becomes.
type Result struct {
	// Objects are in the order in which they should be applied.
	Objects []Object
	// Notes name what works otherwise than under Docker.
	Notes []string
	// Written are the paths in the project's folder that a container can write to, relative to it.
	Written []string
}

// Object is an object, and the place in the project that it comes from.
type Object struct {
	Value runtime.Object
	At    Position
}

// Position is a place in a file. Line is 0 where it is not known.
type Position struct {
	File string
	Line int
}

// Fault is something that cannot be read or carried over. It never quotes a value that may be secret.
type Fault struct {
	At      Position
	Problem string
}

// Faults are all the faults of a project, in the order of their lines.
type Faults []Fault

func (f Faults) Error() string {
	var problems []error
	for _, fault := range f {
		problems = append(problems, fmt.Errorf("%s:%d: %s", fault.At.File, fault.At.Line, fault.Problem))
	}
	return errors.Join(problems...).Error()
}

func (f *Faults) add(at Position, format string, args ...any) {
	*f = append(*f, Fault{at, fmt.Sprintf(format, args...)})
}

func (f Faults) sorted() Faults {
	slices.SortFunc(f, func(a, b Fault) int {
		return cmp.Or(cmp.Compare(a.At.File, b.At.File), cmp.Compare(a.At.Line, b.At.Line),
			cmp.Compare(a.Problem, b.Problem))
	})
	f = slices.Compact(f)
	return f[:min(len(f), maxFaults)]
}

// Render reads a project. Its error is Faults, or else one from Files.Parse.
func Render(source Source) (result Result, err error) {
	// compose-go panics on some malformed input, which must fail one Addon only.
	defer func() {
		if cause := recover(); cause != nil {
			result, err = Result{}, Faults{{Position{File: source.Paths[0]}, fmt.Sprintf("it cannot be read: %v", cause)}}
		}
	}()
	r := newReader(source)
	p := r.readProject()
	if r.stopped != nil {
		return Result{}, r.stopped
	}
	t := translation{reader: r, project: p}
	// A key that was refused is missing from the project, which would only cause more faults.
	if len(r.faults) == 0 && len(p.services) > 0 {
		t.run()
	}
	switch {
	case r.stopped != nil:
		return Result{}, r.stopped
	case len(r.faults) > 0:
		return Result{}, r.faults.sorted()
	}
	return t.result, nil
}
