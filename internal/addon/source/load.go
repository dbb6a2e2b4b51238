package source

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"path/filepath"
	"strings"

	"knarr/internal/base/atomicfile"
)

// Scan reads the manifests directory once.
func Scan(root string, disables []string) Listing {
	candidates, unreadable := walk(root, disables, unobserved{})
	files := make(map[string]*File, len(candidates))
	for _, c := range candidates {
		files[c.name], _ = c.load(nil)
	}
	return Listing{Files: files, Unreadable: unreadable}
}

// IsPlainDirectory reports whether a path is for Scan, not for Load.
func IsPlainDirectory(path string) bool {
	entries, err := list(path)
	absolute, _ := filepath.Abs(path)
	isProject := composeFileAmong(path, entries) != "" && filepath.Base(absolute) != manifestsDirName
	return err == nil && kustomizationAmong(entries) == "" && !isProject
}

// Load reads one manifest, kustomization or Compose project, wherever it is, with its
// patch. It has the name that it would have at the top of the manifests directory.
func Load(path string) *File {
	if entries, err := list(path); err == nil {
		path = filepath.Join(path, cmp.Or(kustomizationAmong(entries), composeFileAmong(path, entries)))
	}
	relative := filepath.Base(path)
	c := candidate{path: path, isCompose: isComposeFile(path)}
	folder, err := filepath.Abs(filepath.Dir(path))
	if c.isCompose {
		c.manifestsDir = manifestsDirAbove(folder)
		c.atRoot = folder == c.manifestsDir
	}
	if err == nil && (isKustomization(relative) || c.isCompose && !c.atRoot) {
		relative = filepath.Join(filepath.Base(folder), relative)
	}
	c.name = Name(relative)
	file, _ := c.load(nil)
	return file
}

// Parse reads a manifest that is in no file. Positions give name as their file.
func Parse(name string, content []byte) ([]Object, error) {
	return parseManifest(reading{input: input{path: name}, raw: content}, &parseCache{})
}

func (c candidate) load(earlier parsedSections) (*File, []input) {
	file := &File{Name: c.name, Path: c.path, Skipped: c.skipped, Disabled: c.disabled}
	if c.skipped || c.disabled {
		return file, nil
	}
	r := recorder{cache: parseCache{earlier: earlier}}
	file.Objects, file.Checksum, file.Err = c.build(&r)
	if file.Err == nil {
		file.Objects, file.LeftOut, file.Err = withoutGenerated(file.Objects)
	}
	if file.Err == nil && c.isCompose {
		file.LeftOut, file.written = strings.Join(r.notes, "; "), r.written
	}
	file.EmptyInputs, file.digests = r.emptyResources, map[string]string{}
	var inputs []input
	for _, reading := range r.readings {
		inputs = append(inputs, reading.input)
		file.consulted = append(file.consulted, reading.path)
		if !reading.absent() && !errors.Is(reading.err, errDirectory) {
			file.Inputs = append(file.Inputs, reading.path)
		}
		if reading.err == nil {
			file.digests[reading.path] = reading.digest
		}
		file.Writing = file.Writing || errors.Is(reading.err, errWriting)
	}
	file.sections = r.cache.current
	if earlier != nil && (file.Writing || len(file.Objects) == 0) {
		// A file that is half written or broken usually comes back much as it was.
		file.sections = earlier
	}
	if file.Writing {
		file.Objects, file.Checksum, file.Err = nil, "", nil
	}
	return file, inputs
}

func (c candidate) build(r *recorder) (objects []Object, checksum string, err error) {
	main, patch := r.read(c.path), r.read(c.path+patchSuffix)
	kustomized := isKustomization(filepath.Base(c.path))
	// A patch whose link dangles must not quietly stop applying.
	patched := !patch.absent() || atomicfile.IsLink(patch.path)
	if main.err == nil && !kustomized && !c.isCompose && !patched {
		checksum = main.digest
	}
	switch {
	case errors.Is(patch.err, errWriting):
		err = patch.err
	case errors.Is(main.err, errDirectory):
		err = Position{File: c.path}.errorf("this directory has no kustomization.yaml: name a file in it")
	case kustomized && c.atRoot:
		// It would swallow the packaged manifests.
		err = Position{File: c.path}.errorf("a kustomization needs a directory of its own: " +
			"move it and its files into a subdirectory")
	case kustomized:
		objects, err = kustomize(r, c.path)
	case c.isCompose:
		objects, err = c.renderCompose(r)
	default:
		objects, err = parseManifest(main, &r.cache)
	}
	if err == nil && patched {
		objects, err = applyPatch(objects, c.path, patch)
	}
	if err != nil {
		return nil, checksum, err
	}
	if checksum == "" {
		checksum = checksumOf(objects)
	}
	return objects, checksum, nil
}

func checksumOf(objects []Object) string {
	sum := sha256.New()
	for _, object := range objects {
		sum.Write(object.JSON)
	}
	return hex.EncodeToString(sum.Sum(nil))
}
