package source

import (
	"errors"
	"io/fs"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"

	"knarr/internal/addon/compose"
	"knarr/internal/base/atomicfile"
	"knarr/internal/base/textfile"
	"knarr/internal/protocol/datamarker"
)

const (
	// manifestsDirName is how a path that is given alone is known to be in a manifests directory.
	manifestsDirName = "manifests"
	maxSniffedBytes  = 4 << 20
)

// declaresObject does not match what is indented, such as the content of a config.
var declaresObject = regexp.MustCompile(`(?m)^["']?apiVersion["']?\s*:|(^|\A\s*)\{\s*"(apiVersion|kind)"`)

// composeFileNames and overrideFileNames are in Docker's order of preference.
func composeFileNames() []string {
	return []string{"compose.yaml", "compose.yml", "docker-compose.yml", "docker-compose.yaml"}
}

func overrideFileNames() []string {
	return []string{
		"compose.override.yml", "compose.override.yaml", "docker-compose.override.yml", "docker-compose.override.yaml",
	}
}

// isComposeFile tells one from a manifest that merely has such a name.
func isComposeFile(path string) bool {
	if !slices.Contains(composeFileNames(), filepath.Base(path)) {
		return false
	}
	text, _ := textfile.Read(path, maxSniffedBytes)
	return !declaresObject.Match(text)
}

func composeFileAmong(dir string, entries []fs.DirEntry) string {
	for _, name := range composeFileNames() {
		isFile := func(entry fs.DirEntry) bool { return entry.Name() == name && !entry.IsDir() }
		if slices.ContainsFunc(entries, isFile) && isComposeFile(filepath.Join(dir, name)) {
			return name
		}
	}
	return ""
}

// belongsToComposeFile reports whether a file beside a Compose file is a part or a version of it.
func belongsToComposeFile(path string) bool {
	return isComposeFile(path) || slices.Contains(overrideFileNames(), filepath.Base(path))
}

// ComposeFileAbove returns the Compose file, or the marker of one, whose folder hides a path below root, or "".
func ComposeFileAbove(root, path string) string {
	for dir := filepath.Dir(path); within(root, dir) && dir != filepath.Clean(root); dir = filepath.Dir(dir) {
		entries, _ := list(dir)
		if name := composeFileAmong(dir, entries); name != "" {
			return filepath.Join(dir, name)
		}
		if marker := filepath.Join(dir, datamarker.Name); atomicfile.Exists(marker) {
			return marker
		}
	}
	return ""
}

// manifestsDirAbove returns the nearest manifests directory at or above an absolute path, or "".
func manifestsDirAbove(dir string) string {
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if filepath.Base(dir) == manifestsDirName {
			return dir
		}
	}
	return ""
}

// composeFiles lets a project's files be read like any other input.
type composeFiles struct{ recorder *recorder }

func (f composeFiles) Read(path string) ([]byte, error) {
	r := f.recorder.read(path)
	return r.raw, r.err
}

func (composeFiles) Parse(path string, text []byte) (documents []compose.Document, err error) {
	err = eachYAML(path, text, func(s section) error {
		root, err := yamlTree(s)
		documents = append(documents, compose.Document{Root: root, FirstLine: s.start.Line})
		return err
	})
	if err != nil {
		return nil, err
	}
	return documents, nil
}

func (c candidate) renderCompose(r *recorder) ([]Object, error) {
	if _, err := r.read(c.path).text(); err != nil {
		return nil, err
	}
	project, err := c.composeSource(r)
	if err != nil {
		return nil, Position{File: c.path}.errorf("%w", err)
	}
	result, err := compose.Render(project)
	if faults, ok := errors.AsType[compose.Faults](err); ok {
		var all []error
		for _, fault := range faults {
			all = append(all, Position{File: fault.At.File, Line: fault.At.Line}.errorf("%s", fault.Problem))
		}
		return nil, errors.Join(all...)
	}
	if err != nil {
		return nil, err
	}
	if c.atRoot {
		if err := c.refuseManifestsAsInputs(r); err != nil {
			return nil, err
		}
	}
	if len(result.Objects) > maxObjects {
		return nil, errTooManyObjects(Position{File: c.path})
	}
	r.notes, r.written = append(r.notes, result.Notes...), result.Written
	var objects []Object
	for _, made := range result.Objects {
		at := Position{File: made.At.File, Line: made.At.Line}
		fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(made.Value)
		if err != nil {
			return nil, at.errorf("%w", err)
		}
		delete(fields, "status")
		object, err := derivedObject(fields, at)
		if err != nil {
			return nil, err
		}
		objects = append(objects, object)
	}
	return objects, checkDistinct(objects)
}

// composeSource names a project after its whole path, so that a/app and b/app share nothing.
func (c candidate) composeSource(r *recorder) (compose.Source, error) {
	dir := filepath.Dir(c.path)
	folder, err := filepath.Abs(dir)
	project := compose.Source{
		Paths: []string{c.path}, Name: filepath.Base(folder), ManifestsDir: c.manifestsDir, Files: composeFiles{r},
	}
	if below, inside := strings.CutPrefix(folder, c.manifestsDir+"/"); inside && c.manifestsDir != "" {
		project.Name = strings.ReplaceAll(below, "/", "-")
	}
	for _, name := range slices.Concat(composeFileNames(), overrideFileNames()) {
		path := filepath.Join(dir, name)
		switch {
		// An override whose link dangles must not quietly stop applying.
		case path == c.path || r.read(path).absent() && !atomicfile.IsLink(path):
		case slices.Contains(overrideFileNames(), name) && len(project.Paths) == 1:
			project.Paths = append(project.Paths, path)
		default:
			r.notes = append(r.notes, name+" is left out, since another file has a name that Docker prefers")
		}
	}
	return project, err
}

// refuseManifestsAsInputs is for a project at the top, where other files are Addons of their own.
func (c candidate) refuseManifestsAsInputs(r *recorder) error {
	for _, input := range r.readings {
		below, _ := filepath.Rel(filepath.Dir(c.path), input.path)
		isOwn := filepath.Dir(below) == "." && belongsToComposeFile(input.path)
		if !input.absent() && isManifest(below) && !isOwn && !slices.ContainsFunc(strings.Split(below, "/"), isIgnored) {
			return Position{File: c.path}.errorf("knarr takes its file %s for a manifest: "+
				"move the project into a folder of its own", below)
		}
	}
	return nil
}

// markFolder is left to the watcher, so that a command that only checks a project writes nothing.
func (f *File) markFolder() {
	if len(f.written) > 0 {
		// Where the server cannot write, no container can.
		_ = datamarker.Add(filepath.Dir(f.Path), f.written)
	}
}
