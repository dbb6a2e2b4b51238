package deploy

import (
	"maps"
	"slices"

	"knarr/internal/addon/adapt"
	"knarr/internal/addon/source"
)

// adaptedFile says which objects a file stands for, since an AddonConfig can change their names and namespaces.
type adaptedFile struct {
	// content is the last that could be adapted, or nil.
	content *source.File
	// failed is the file as it was when it could not be, or nil.
	failed *source.File
}

// noteAdapted takes nil for content if the file cannot be adapted.
func (t *tracker) noteAdapted(name string, file, content *source.File) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.parsed[name] != file {
		return
	}
	before := t.indexed(name)
	switch content {
	case nil:
		t.adapted[name] = adaptedFile{t.adapted[name].content, file}
	case file:
		t.adapted[name] = adaptedFile{}
	default:
		t.adapted[name] = adaptedFile{content: content}
	}
	sameKey := func(a, b source.Object) bool { return a.Key() == b.Key() }
	if now := t.indexed(name); now != before && !slices.EqualFunc(now.Objects, before.Objects, sameKey) {
		t.reindex()
		t.wakeWaitingLocked()
	}
}

// isAdapted reports whether the index has the objects of an Addon's file under their real names, or has no such file.
func (t *tracker) isAdapted(name string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	_, tried := t.adapted[name]
	return tried || t.parsed[name] == nil || len(t.parsed[name].Objects) == 0
}

// indexed needs the lock.
func (t *tracker) indexed(name string) *source.File {
	if content := t.adapted[name].content; content != nil {
		return content
	}
	return t.parsed[name]
}

// reindex needs the lock.
func (t *tracker) reindex() {
	maps.DeleteFunc(t.adapted, func(name string, _ adaptedFile) bool {
		return t.parsed[name] == nil || len(t.parsed[name].Objects) == 0
	})
	files := make(map[string]*source.File, len(t.parsed))
	for name := range t.parsed {
		files[name] = t.indexed(name)
	}
	t.index = source.NewIndex(files)
}

// findConfigs needs the lock. It looks into the files that are new since the
// old listing, and into the skipped ones, whose markers may have moved.
func (t *tracker) findConfigs(old source.Listing) {
	found := slices.DeleteFunc(slices.Clone(t.configs), func(declared adapt.Declaration) bool {
		return t.listing.Files[declared.By.Name] != declared.File || declared.File.Skipped
	})
	for name, file := range t.listing.Files {
		if file != old.Files[name] || file.Skipped {
			found = append(found, adapt.Declarations(adapt.NewSubject(name, t.root, file.Path), file)...)
		}
	}
	t.configs = found
}

// declaredConfigs returns the AddonConfigs in all files.
func (t *tracker) declaredConfigs() []adapt.Declaration {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.configs
}
