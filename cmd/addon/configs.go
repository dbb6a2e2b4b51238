package addon

import (
	"context"
	"maps"
	"slices"

	"knarr/internal/addon/adapt"
	"knarr/internal/addon/live"
	"knarr/internal/addon/source"
	k3sv1 "knarr/pkg/apis/k3s/v1"
	knarrv1 "knarr/pkg/apis/knarr/v1"
)

// placedFile is a file with the directory that stands for the manifests directory.
type placedFile struct {
	*source.File
	root    string
	subject adapt.Subject
}

func place(name, root string, file *source.File) placedFile {
	return placedFile{file, root, adapt.NewSubject(name, root, file.Path)}
}

func (s session) placeAll(files map[string]*source.File) map[string]placedFile {
	placed := map[string]placedFile{}
	for name, file := range files {
		placed[name] = place(name, s.root, file)
	}
	return placed
}

func declarationsIn(files map[string]placedFile) (all []adapt.Declaration) {
	for _, name := range slices.Sorted(maps.Keys(files)) {
		all = append(all, adapt.Declarations(files[name].subject, files[name].File)...)
	}
	return all
}

// adaptedFile is a file as a server would adapt it. After an error, it is as written.
type adaptedFile struct {
	adapt.Result
	settings adapt.Settings
	err      error
}

// adaptAll also returns an index of the adapted objects.
func (s session) adaptAll(
	cluster adapt.Cluster, configs adapt.Configs, files map[string]placedFile,
) (map[string]adaptedFile, source.Index, error) {
	site := adapt.Site{Cluster: cluster}
	if slices.ContainsFunc(configs.Present, func(config *knarrv1.AddonConfig) bool { return config.Spec.Proxy != nil }) {
		var err error
		site.NoProxy, err = adapt.LoadNoProxy(s.Context.Context, s.cluster)
		if err != nil {
			return nil, nil, err
		}
	}
	adapted, contents := map[string]adaptedFile{}, map[string]*source.File{}
	for name, file := range files {
		one := adaptedFile{Result: adapt.Result{File: file.File}}
		one.settings, one.err = configs.For(file.subject)
		if one.err == nil && file.Problem() == nil {
			site.Root = file.root
			one.Result, one.err = site.Adapt(s.Context.Context, one.settings, file.File)
		}
		adapted[name], contents[name] = one, one.File
	}
	return adapted, source.NewIndex(contents), nil
}

// actingAs returns a session whose changes are made as an account.
func (s session) actingAs(account live.Account) (session, error) {
	var err error
	s.cluster, err = s.cluster.As(account)
	return s, err
}

// previewCluster shows the ConfigMaps, Secrets and ServiceAccounts of some files as if they had been applied.
type previewCluster struct {
	*live.Cluster
	declared map[k3sv1.ObjectKey]previewedObject
}

type previewedObject struct {
	addon string
	json  []byte
}

func (c previewCluster) add(addon string, file *source.File) {
	for _, object := range file.Objects {
		c.declared[object.Key()] = previewedObject{addon, object.JSON}
	}
}

func (c previewCluster) Read(ctx context.Context, as live.Account, ref k3sv1.ObjectReference) (*live.Object, error) {
	current, err := c.Cluster.Read(ctx, as, ref)
	declared, found := c.declared[ref.Key()]
	if err != nil || !found {
		return current, err
	}
	target, _, err := c.Find(ctx, ref)
	if err != nil {
		return nil, err
	}
	// The object's own line says why it cannot be applied.
	if result, refused := target.Preview(ctx, declared.addon, declared.json, current); refused == nil {
		return result, nil
	}
	return current, nil
}
