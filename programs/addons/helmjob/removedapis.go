package helmjob

import (
	"fmt"
	"maps"
	"slices"
	"sort"
	"strings"

	"helm.sh/helm/v4/pkg/release/common"
	release "helm.sh/helm/v4/pkg/release/v1"
	releaseutil "helm.sh/helm/v4/pkg/release/v1/util"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/yaml"
)

// mapRemovedAPIs rewrites the revisions that Helm is about to read. It can
// neither upgrade nor uninstall one that names an API which Kubernetes removed.
func (j *job) mapRemovedAPIs(history []*release.Release) error {
	mapper, err := j.helm.RESTClientGetter.ToRESTMapper()
	if err != nil {
		return err
	}
	for i, revision := range history {
		if revision.Info.Status != common.StatusDeployed && i != len(history)-1 {
			continue
		}
		manifest, changed, err := mapManifest(revision.Manifest, mapper)
		if err != nil {
			return fmt.Errorf("revision %d: %w", revision.Version, err)
		}
		if !changed {
			continue
		}
		j.log.Info("replacing removed APIs in the stored manifest", "revision", revision.Version)
		revision.Manifest = manifest
		if err := j.helm.Releases.Update(revision); err != nil {
			return err
		}
	}
	return nil
}

// mapManifest moves each object of a removed API to the version served now,
// and drops it if its kind is gone.
func mapManifest(manifest string, mapper meta.RESTMapper) (mapped string, changed bool, err error) {
	documents := releaseutil.SplitManifests(manifest)
	names := slices.Collect(maps.Keys(documents))
	sort.Sort(releaseutil.BySplitManifestsOrder(names))
	var out strings.Builder
	for _, name := range names {
		document, err := mapDocument(documents[name], mapper)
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

func mapDocument(document string, mapper meta.RESTMapper) (string, error) {
	var object unstructured.Unstructured
	if err := yaml.Unmarshal([]byte(document), &object.Object); err != nil {
		return "", err
	}
	kind := object.GroupVersionKind()
	// Any other API may be missing only for the moment.
	if kind.Kind == "" || object.IsList() || !builtIn(kind.Group) {
		return document, nil
	}
	if _, err := mapper.RESTMapping(kind.GroupKind(), kind.Version); !meta.IsNoMatchError(err) {
		return document, err
	}
	groups := []string{kind.Group}
	if kind.Group == "extensions" {
		groups = []string{"apps", "networking.k8s.io"}
	}
	for _, group := range groups {
		mapping, err := mapper.RESTMapping(schema.GroupKind{Group: group, Kind: kind.Kind})
		if meta.IsNoMatchError(err) {
			continue
		}
		if err != nil {
			return "", err
		}
		object.SetGroupVersionKind(mapping.GroupVersionKind)
		text, err := yaml.Marshal(object.Object)
		return string(text), err
	}
	return "", nil
}

func builtIn(group string) bool {
	return scheme.Scheme.IsGroupRegistered(group) || group == "apiextensions.k8s.io" || group == "apiregistration.k8s.io"
}
