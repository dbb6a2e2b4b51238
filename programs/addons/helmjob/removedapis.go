package helmjob

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sort"
	"strings"
	"sync"

	release "helm.sh/helm/v4/pkg/release/v1"
	releaseutil "helm.sh/helm/v4/pkg/release/v1/util"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"sigs.k8s.io/yaml"
)

// mapRemovedAPIs rewrites the revisions that Helm is about to read. It can neither
// upgrade nor uninstall one that names an API which Kubernetes or a CRD no longer serves.
func (j *job) mapRemovedAPIs(history []*release.Release) error {
	apis, err := j.servedAPIs()
	if err != nil {
		return err
	}
	_, inUse := splitAttempts(history)
	for _, revision := range inUse {
		changed, err := apis.mapRevision(revision)
		if err != nil {
			return fmt.Errorf("revision %d: %w", revision.Version, err)
		}
		if !changed {
			continue
		}
		j.log.Info("replacing removed APIs in the stored manifest", "revision", revision.Version)
		if err := j.helm.Releases.Update(revision); err != nil {
			return err
		}
	}
	return nil
}

// servedAPIs is what the cluster serves now.
type servedAPIs struct {
	mapper meta.RESTMapper
	// discover returns the error of a full discovery, which names the APIs that are down.
	discover func() error
}

func (j *job) servedAPIs() (servedAPIs, error) {
	mapper, mapperErr := j.helm.RESTClientGetter.ToRESTMapper()
	client, clientErr := j.helm.KubernetesClientSet()
	return servedAPIs{mapper, sync.OnceValue(func() error {
		_, _, err := client.Discovery().ServerGroupsAndResources()
		return err
	})}, errors.Join(mapperErr, clientErr)
}

func (a servedAPIs) mapRevision(revision *release.Release) (changed bool, err error) {
	manifest, changed, err := a.mapManifest(revision.Manifest)
	if err != nil {
		return false, err
	}
	var hooks []*release.Hook
	for _, hook := range revision.Hooks {
		mapped, err := a.mapDocument(hook.Manifest)
		if err != nil {
			return false, err
		}
		changed, hook.Manifest = changed || mapped != hook.Manifest, mapped
		if mapped != "" {
			hooks = append(hooks, hook)
		}
	}
	revision.Manifest, revision.Hooks = manifest, hooks
	return changed, nil
}

// mapManifest moves each object of a removed API to the version served now,
// and drops it if its kind is gone.
func (a servedAPIs) mapManifest(manifest string) (mapped string, changed bool, err error) {
	documents := releaseutil.SplitManifests(manifest)
	names := slices.Collect(maps.Keys(documents))
	sort.Sort(releaseutil.BySplitManifestsOrder(names))
	var out strings.Builder
	for _, name := range names {
		document, err := a.mapDocument(documents[name])
		if err != nil {
			return "", false, err
		}
		changed = changed || document != documents[name]
		if document != "" {
			out.WriteString("---\n" + document + "\n")
		}
	}
	return out.String(), changed, nil
}

func (a servedAPIs) mapDocument(document string) (string, error) {
	var object unstructured.Unstructured
	if err := yaml.Unmarshal([]byte(document), &object.Object); err != nil {
		return "", err
	}
	kind := object.GroupVersionKind()
	if kind.Kind == "" {
		return document, nil
	}
	if object.IsList() {
		return a.mapList(&object, document)
	}
	served, err := a.servedAs(kind)
	switch {
	case err != nil || served.Empty():
		return "", err
	case served == kind:
		return document, nil
	}
	object.SetGroupVersionKind(served)
	text, err := yaml.Marshal(object.Object)
	return string(text), err
}

// mapList returns the items as documents of their own, if any of them changes.
func (a servedAPIs) mapList(list *unstructured.Unstructured, document string) (string, error) {
	var items strings.Builder
	err := list.EachListItem(func(item runtime.Object) error {
		text, err := yaml.Marshal(item)
		items.WriteString("---\n" + string(text))
		return err
	})
	if err != nil {
		return "", err
	}
	mapped, changed, err := a.mapManifest(items.String())
	if !changed {
		return document, err
	}
	return strings.TrimPrefix(mapped, "---\n"), err
}

// servedAs returns the empty kind for one that is gone, and its objects with it.
func (a servedAPIs) servedAs(kind schema.GroupVersionKind) (schema.GroupVersionKind, error) {
	if _, err := a.mapper.RESTMapping(kind.GroupKind(), kind.Version); !meta.IsNoMatchError(err) {
		return kind, err
	}
	groups := []string{kind.Group}
	if kind.Group == "extensions" {
		groups = []string{"apps", "networking.k8s.io"}
	}
	for _, group := range groups {
		mapping, err := a.mapper.RESTMapping(schema.GroupKind{Group: group, Kind: kind.Kind})
		if meta.IsNoMatchError(err) {
			continue
		}
		if err != nil {
			return kind, err
		}
		return mapping.GroupVersionKind, nil
	}
	err := a.discover()
	down, answered := discovery.GroupDiscoveryFailedErrorGroups(err)
	if !answered && err != nil {
		return kind, err
	}
	if cause := down[kind.GroupVersion()]; cause != nil {
		return kind, fmt.Errorf("the API of the kind %s is down: repair or delete the APIService %s.%s: %w",
			kind.Kind, kind.Version, kind.Group, cause)
	}
	return schema.GroupVersionKind{}, nil
}
