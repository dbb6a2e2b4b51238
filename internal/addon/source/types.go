// Package source turns a manifests directory into the objects that each Addon
// should have. It does not talk to a cluster.
package source

import (
	"cmp"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	k3sv1 "knarr/pkg/apis/k3s/v1"
)

// Listing is the state of a manifests directory at one moment.
type Listing struct {
	// Files are keyed by Addon name.
	Files map[string]*File
	// Unreadable holds each path, the root included, below which nothing is
	// known: a directory that cannot be listed, or a link that leads nowhere.
	Unreadable map[string]error
}

// File is the source of one Addon: a manifest, a kustomization or a Compose project. It never
// changes, and listings share it for as long as its inputs do not.
type File struct {
	Name string
	// Path is below the root as it was given, with links unresolved.
	Path string
	// Skipped and Disabled files are not read.
	Skipped, Disabled bool
	// Writing says that the file was not read because a program has it open
	// for writing. Watch also sets it on a new file that it is still parsing.
	Writing bool

	// Checksum is the hex SHA-256 of a plain file's bytes. For a patched file, a
	// kustomization or a Compose project, it covers the objects that result.
	Checksum string
	Objects  []Object
	// Err says, with file, document and line, why there are no Objects.
	Err error
	// LeftOut says which declared objects are not among Objects, or what of a Compose
	// project works otherwise here, if anything.
	LeftOut string
	// Inputs are all the files that were read.
	Inputs []string
	// EmptyInputs are the resource files of a kustomization that have no objects.
	EmptyInputs []string

	// consulted adds the paths that matter without having been read, such as an
	// absent patch.
	consulted []string
	// digests are those of the Inputs that had content.
	digests map[string]string
	// sections spare the next load from parsing what has not changed.
	sections parsedSections
	// written are the paths beside it that a container can write to.
	written []string
}

// IsEmpty reports whether the file was read and declares nothing, as when the
// program that should have written it failed.
func (f *File) IsEmpty() bool {
	return !f.Skipped && !f.Disabled && !f.Writing && f.Err == nil && len(f.Objects) == 0
}

// Problem says why a wanted file's objects are not known, or returns nil.
func (f *File) Problem() error {
	if f.Writing {
		return fmt.Errorf("%s: a program has it open for writing", f.Path)
	}
	return f.Err
}

// Object is one Kubernetes object as a file declares it.
type Object struct {
	Kind            schema.GroupVersionKind
	Namespace, Name string
	Annotations     map[string]string
	JSON            []byte
	Position        Position
}

// Key takes an object with no namespace to be in default, even if its kind is cluster-scoped.
func (o Object) Key() k3sv1.ObjectKey {
	namespace := cmp.Or(o.Namespace, metav1.NamespaceDefault)
	return k3sv1.ObjectKey{Kind: o.Kind.GroupKind(), Namespace: namespace, Name: o.Name}
}

// Reference names the object as the file does.
func (o Object) Reference() k3sv1.ObjectReference {
	return k3sv1.ObjectReference{
		APIVersion: o.Kind.GroupVersion().String(), Kind: o.Kind.Kind, Namespace: o.Namespace, Name: o.Name,
	}
}

// Position is where an object starts. Documents and lines count from 1, and
// are 0 where they are not known.
type Position struct {
	File           string
	Document, Line int
}

func (p Position) String() string {
	switch {
	case p.Line == 0:
		return p.File
	case p.Document == 0:
		return fmt.Sprintf("%s:%d", p.File, p.Line)
	}
	return fmt.Sprintf("%s:%d (document %d)", p.File, p.Line, p.Document)
}
