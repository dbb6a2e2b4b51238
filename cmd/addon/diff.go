package addon

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"knarr/internal/addon/adapt"
	"knarr/internal/addon/live"
	"knarr/internal/addon/source"
	k3sv1 "knarr/pkg/apis/k3s/v1"
)

// comparison is what previewing one file needs to know of the rest.
type comparison struct {
	session
	addons map[string]*k3sv1.Addon
	// configs and future are the cluster's AddonConfigs and other inputs once the files have been applied.
	configs adapt.Configs
	future  previewCluster
	index   source.Index
}

func diff(s session) error {
	addons, err := s.fetch()
	if err != nil {
		return err
	}
	present, err := adapt.Load(s.Context.Context, s.cluster)
	if err != nil {
		return err
	}
	listing := source.Scan(s.root, nil)
	files, active := s.namedFiles(), s.placeAll(wanted(listing, addons))
	var changes []change
	if !s.Args().Present() {
		files = active
		for _, path := range slices.Sorted(maps.Keys(listing.Unreadable)) {
			changes = append(changes, failure(path, listing.Unreadable[path].Error()))
		}
	}
	everything := s.placeAll(listing.Files)
	maps.Copy(everything, files)

	declared := declarationsIn(files)
	c := comparison{
		session: s, addons: addons, configs: adapt.Backlog{Configs: present, Declared: declared}.Preview(),
		future: previewCluster{s.cluster, map[k3sv1.ObjectKey]previewedObject{}},
	}
	// The second round sees the variables' sources as the first has adapted them.
	var adapted map[string]adaptedFile
	for range 2 {
		adapted, c.index, err = s.adaptAll(c.future, c.configs, everything)
		if err != nil {
			return err
		}
		clear(c.future.declared)
		for name := range files {
			c.future.add(name, adapted[name].File)
		}
	}
	for _, config := range declared {
		if config.Err != nil {
			changes = append(changes, failure(config.By.Name, config.Err.Error()))
		}
	}
	shown := slices.DeleteFunc(slices.Sorted(maps.Keys(everything)), func(name string) bool {
		_, isNamed := files[name]
		_, isActive := active[name]
		return !isNamed && (!isActive || !c.isAffected(name, adapted[name]))
	})
	for _, name := range shown {
		c.future.add(name, adapted[name].File)
	}
	for _, name := range shown {
		changes = append(changes, c.previewFile(everything[name], adapted[name])...)
	}
	return printChanges(s, changes)
}

// isAffected reports whether the named files declare something that another file is adapted by.
func (c comparison) isAffected(name string, file adaptedFile) bool {
	inputs := slices.Concat(file.settings.Configs, file.Inputs)
	if addon := c.addons[name]; addon != nil {
		inputs = append(inputs, addon.Status.Adaptation.Inputs...)
	}
	return slices.ContainsFunc(inputs, func(input k3sv1.Input) bool {
		key := input.Key()
		// A file's objects without a namespace count as being in default.
		key.Namespace = cmp.Or(key.Namespace, metav1.NamespaceDefault)
		_, isDeclared := c.future.declared[key]
		return isDeclared
	})
}

func (c comparison) previewFile(file placedFile, adapted adaptedFile) (changes []change) {
	name := file.subject.Name
	addon := cmp.Or(c.addons[name], &k3sv1.Addon{})
	err := cmp.Or(file.Problem(), adapted.err)
	if err == nil && (adapted.Checksum != "" || addon.Status.Adaptation.Checksum != "") {
		err = adapt.CheckMoves(c.Context.Context, c.cluster, name, addon.Status.Objects, adapted.File)
	}
	if held, ok := errors.AsType[*adapt.Error](err); ok && held.Waits {
		return []change{{Addon: name, Action: actionWait, Message: err.Error()}}
	}
	// A file's own AddonConfigs do not limit its right to change them.
	forConfigs, lost := c.configs.NotFrom(name).For(file.subject)
	acting, actingErr := c.actingAs(adapted.Account)
	configuring, configuringErr := c.actingAs(forConfigs.Account)
	if err := cmp.Or(err, lost, actingErr, configuringErr); err != nil {
		return []change{failure(name, err.Error())}
	}
	for _, object := range adapted.File.Objects {
		cluster := acting.cluster
		if adapt.IsConfig(object.Kind) {
			cluster = configuring.cluster
		}
		if found := c.preview(cluster, name, object, adapted.Result); found.Action != "" {
			changes = append(changes, found)
		}
	}
	undeclared := slices.DeleteFunc(slices.Clone(addon.Status.Objects), func(object k3sv1.ManagedObject) bool {
		return len(c.index.Declaring(object.Key())) > 0
	})
	return append(changes, acting.previewRemovals(name, file.File, undeclared)...)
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
func (s session) namedFiles() map[string]placedFile {
	files := map[string]placedFile{}
	for _, path := range s.Args().Slice() {
		for _, file := range filesAt(path) {
			placed := place(file.Name, rootOf(path, file), file)
			if relative, inside := s.relative(file.Path); inside {
				placed.root, placed.subject = s.root, adapt.Subject{Name: source.Name(relative), Path: relative}
			}
			files[placed.subject.Name] = placed
		}
	}
	return files
}

// rootOf returns the directory that stands for the manifests directory, for a file that an argument led to.
func rootOf(argument string, file *source.File) string {
	switch {
	case source.IsPlainDirectory(argument):
		return argument
	case file.Name != source.Name(filepath.Base(file.Path)):
		// It is named after its directory too, as a kustomization is.
		return filepath.Dir(filepath.Dir(file.Path))
	}
	return filepath.Dir(file.Path)
}

func (c comparison) preview(cluster *live.Cluster, addon string, object source.Object, adapted adapt.Result) change {
	found := change{Addon: addon, Object: new(object.Reference())}
	var current, result *live.Object
	ctx := live.CollectWarnings(c.Context.Context, &found.Warnings)
	target, err := cluster.Locate(object.Kind, object.Namespace, object.Name)
	target = target.Concealing(adapted.Concealed[object.Key()])
	if err == nil {
		found.Object = &target.ObjectReference
		current, err = target.Get(ctx)
	}
	if current != nil {
		owner := live.OwnerOf(current)
		if owner != addon && slices.Contains(c.index.Declaring(target.Key()), owner) {
			err = fmt.Errorf("the Addon %s declares it too and owns it", owner)
		}
	}
	if err == nil && adapt.WantsRestarts(&object) {
		var stamp string
		stamp, _, err = adapt.Stamp(c.Context.Context, c.future, adapted.Account, &object)
		object.JSON = adapt.Stamped(object.JSON, cmp.Or(stamp, adapt.StampOf(current)))
	}
	if err == nil {
		result, err = target.Preview(ctx, addon, object.JSON, current)
	}
	replaces := live.NeedsReplacing(current, err)
	if replaces {
		err = cluster.MayReplace(ctx, object.Annotations, current, err)
	}
	if replaces && err == nil {
		err = target.CheckReplacement(ctx, addon, object.JSON, current)
	}
	switch {
	case live.IsNoNamespace(err) && target.Namespace == adapted.Namespace && apierrors.IsNotFound(err):
		found.Action, found.Message = actionCreate, "its namespace is created first"
	case live.IsNoKind(err) && !live.IsWrongKind(err) || live.IsNoNamespace(err):
		found.Action, found.Message = actionWait, err.Error()
	case err != nil:
		found.Action, found.Message = actionFail, fmt.Sprintf("%s: %v", object.Position, err)
	case replaces:
		found.Action = actionReplace
	case current == nil:
		found.Action, found.Diff = actionCreate, unifiedDiff(nil, result)
	case len(live.ChangedFields(current, result)) > 0:
		found.Action, found.Diff = actionUpdate, unifiedDiff(current, result)
	}
	secrets := slices.Concat(adapted.Secrets, live.HiddenValues(current))
	found.Message = adapt.Redact(found.Message, secrets)
	for i, warning := range found.Warnings {
		found.Warnings[i] = adapt.Redact(warning, secrets)
	}
	return found
}
