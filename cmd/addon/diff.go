package addon

import (
	"fmt"
	"maps"
	"slices"

	"knarr/internal/addon/live"
	"knarr/internal/addon/source"
	k3sv1 "knarr/pkg/apis/k3s/v1"
)

func diff(s session) error {
	addons, err := s.fetch()
	if err != nil {
		return err
	}
	listing := source.Scan(s.root, nil)
	files := s.namedFiles()
	var changes []change
	if !s.Args().Present() {
		files = wanted(listing, addons)
		for _, path := range slices.Sorted(maps.Keys(listing.Unreadable)) {
			changes = append(changes, failure(path, listing.Unreadable[path].Error()))
		}
	}
	everything := map[string]*source.File{}
	maps.Copy(everything, listing.Files)
	maps.Copy(everything, files)
	index := source.NewIndex(everything)

	for _, name := range slices.Sorted(maps.Keys(files)) {
		if err := files[name].Problem(); err != nil {
			changes = append(changes, failure(name, err.Error()))
			continue
		}
		for _, object := range files[name].Objects {
			if found := s.preview(name, object, index); found.Action != "" {
				changes = append(changes, found)
			}
		}
		if addon := addons[name]; addon != nil {
			undeclared := slices.DeleteFunc(addon.Status.Objects, func(object k3sv1.ManagedObject) bool {
				return len(index.Declaring(object.Key())) > 0
			})
			changes = append(changes, s.previewRemovals(name, files[name], undeclared)...)
		}
	}
	return printChanges(s, changes)
}

func (s session) previewRemovals(addon string, file *source.File, undeclared []k3sv1.ManagedObject) []change {
	changes := s.removals(addon, undeclared, func(*live.Leftover) error { return nil })
	empty := file.EmptyInputs
	if file.IsEmpty() {
		empty = []string{file.Path}
	}
	for i := range changes {
		if len(empty) > 0 && changes[i].Action == actionDelete {
			changes[i].Action = actionKeep
			changes[i].Message = empty[0] + " has no objects, so only --prune-manifests or `knarr addon prune` deletes it"
		}
	}
	return changes
}

// namedFiles takes a file, or a directory's content, from elsewhere as if it were copied into the directory.
func (s session) namedFiles() map[string]*source.File {
	files := map[string]*source.File{}
	for _, path := range s.Args().Slice() {
		for _, file := range filesAt(path) {
			name := file.Name
			if relative, inside := s.relative(file.Path); inside {
				name = source.Name(relative)
			}
			files[name] = file
		}
	}
	return files
}

func (s session) preview(addon string, object source.Object, index source.Index) change {
	found := change{Addon: addon, Object: new(object.Reference())}
	var current, result *live.Object
	ctx := live.CollectWarnings(s.Context.Context, &found.Warnings)
	target, err := s.cluster.Locate(object.Kind, object.Namespace, object.Name)
	if err == nil {
		found.Object = &target.ObjectReference
		current, err = target.Get(ctx)
	}
	if current != nil {
		owner := live.OwnerOf(current)
		if owner != addon && slices.Contains(index.Declaring(target.Key()), owner) {
			err = fmt.Errorf("the Addon %s declares it too and owns it", owner)
		}
	}
	if err == nil {
		result, err = target.Preview(ctx, addon, object.JSON, current)
	}
	if live.NeedsReplacing(current, err) {
		err = s.cluster.MayReplace(ctx, object.Annotations, current, err)
		if err == nil {
			err = target.CheckReplacement(ctx, addon, object.JSON, current)
		}
		if err == nil {
			found.Action = actionReplace
			return found
		}
	}
	switch {
	case live.IsNoKind(err) && !live.IsWrongKind(err) || live.IsNoNamespace(err):
		found.Action, found.Message = actionWait, err.Error()
	case err != nil:
		found.Action, found.Message = actionFail, fmt.Sprintf("%s: %v", object.Position, err)
	case current == nil:
		found.Action, found.Diff = actionCreate, unifiedDiff(nil, result)
	case len(live.ChangedFields(current, result)) > 0:
		found.Action, found.Diff = actionUpdate, unifiedDiff(current, result)
	}
	return found
}
