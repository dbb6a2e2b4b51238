package source

import (
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/api/resmap"
	"sigs.k8s.io/kustomize/kyaml/filesys"
)

var (
	mentionsSecret = regexp.MustCompile(`(?i)kind["']?\s*:\s*["']?Secret|secretGenerator`)
	startOfQuote   = regexp.MustCompile("[\\[{\"`\n]|anchor '")
)

// A build is one run of kustomize, and the file system that the run sees.
type build struct {
	// Writes, of which there should be none, go to memory.
	filesys.FileSystem
	recorder *recorder
	// dir is as it was given; kustomize only sees resolved.
	dir, resolved string
	// texts are the files to decode. Others, for generators, stay as they are.
	texts        map[string][]byte
	declared     []Object
	reads, bytes int
	// checkedBytes counts the bytes that were read ahead of kustomize.
	checkedBytes int
	hasSecret    bool
	// refusal is kept because kustomize drops or rewords errors from reads.
	refusal error
}

func kustomize(r *recorder, path string) ([]Object, error) {
	at := Position{File: path}
	if _, err := r.read(path).text(); err != nil {
		return nil, err
	}
	b := build{FileSystem: filesys.MakeFsInMemory(), recorder: r, dir: filepath.Dir(path), texts: map[string][]byte{}}
	b.resolved = r.read(b.dir).digest
	result, err := b.run()
	switch {
	case b.refusal != nil:
		return nil, b.refusal
	case err != nil:
		return nil, at.errorf("%s", b.redact(err))
	case result.Size() > maxObjects:
		return nil, errTooManyObjects(at)
	}
	var objects []Object
	for _, resource := range result.Resources() {
		var fields map[string]any
		raw, err := resource.MarshalJSON()
		if err == nil {
			err = json.Unmarshal(raw, &fields)
		}
		if err != nil {
			return nil, at.errorf("%s", b.redact(err))
		}
		object, err := derivedObject(fields, b.origin(resource.GetKind(), resource.GetName(), at))
		if err != nil {
			return nil, err
		}
		objects = append(objects, object)
	}
	return objects, checkDistinct(objects)
}

func (b *build) run() (result resmap.ResMap, err error) {
	// Kustomize panics on some malformed input, which must fail one Addon only.
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("kustomize failed: %v", cause)
		}
	}()
	// The defaults allow neither plugins nor Helm.
	return krusty.MakeKustomizer(krusty.MakeDefaultOptions()).Run(b, b.resolved)
}

// redact cuts the message where kustomize may begin to quote its input.
func (b *build) redact(err error) string {
	message := err.Error()
	if quote := startOfQuote.FindStringIndex(message); quote != nil && b.hasSecret {
		return message[:quote[0]] + "... (the rest may quote a Secret: run kubectl kustomize to see it)"
	}
	return message
}

// origin finds an object's declaration by name, allowing for a prefix or suffix.
func (b *build) origin(kind, name string, unknown Position) Position {
	best, longest := unknown, 0
	for _, object := range b.declared {
		if object.Kind.Kind != kind || len(object.Name) < longest || !strings.Contains(name, object.Name) {
			continue
		}
		if len(object.Name) > longest {
			best, longest = object.Position, len(object.Name)
		} else if object.Position != best {
			best = unknown
		}
	}
	return best
}

// read records a path as the user knows it.
func (b *build) read(path string) reading {
	if within(b.resolved, path) {
		path = filepath.Join(b.dir, strings.TrimPrefix(path, b.resolved))
	}
	return b.recorder.read(path)
}

// CleanedAbs leaves links to files unresolved, so that they may lead anywhere
// and a change of target is noticed.
func (b *build) CleanedAbs(path string) (filesys.ConfirmedDir, string, error) {
	if r := b.read(path); errors.Is(r.err, errDirectory) {
		return filesys.ConfirmedDir(r.digest), "", nil
	}
	return filesys.ConfirmedDir(filepath.Dir(path)), filepath.Base(path), nil
}

// ReadFile checks each kustomization before kustomize can act on it.
func (b *build) ReadFile(path string) ([]byte, error) {
	r := b.read(path)
	if b.refusal == nil && r.err != nil {
		return nil, r.err
	}
	if b.refusal == nil {
		b.refusal = b.charge(r)
	}
	if b.refusal == nil && isKustomization(filepath.Base(path)) {
		b.refusal = b.checkKustomization(path)
	}
	if b.refusal != nil {
		return nil, b.refusal
	}
	if text, ok := b.texts[r.path]; ok {
		return slices.Clone(text), nil
	}
	return slices.Clone(r.raw), nil
}

// charge counts repeated reads too, since bases can include each other many times.
func (b *build) charge(r reading) error {
	b.reads++
	b.bytes += len(r.raw)
	if b.reads > maxFiles || b.bytes > maxFileBytes {
		return errBuildTooLarge(r.path)
	}
	return nil
}

func errBuildTooLarge(path string) error {
	return Position{File: path}.errorf("the kustomization reads more than the limit of %d files or %d MiB",
		maxFiles, maxFileBytes>>20)
}
