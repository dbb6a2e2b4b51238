package adapt

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"knarr/internal/addon/live"
	"knarr/internal/addon/source"
	"knarr/manifests"
	k3sv1 "knarr/pkg/apis/k3s/v1"
	knarrv1 "knarr/pkg/apis/knarr/v1"
	"knarr/pkg/daemons/config"
)

// Resource returns that of AddonConfigs.
func Resource() schema.GroupVersionResource {
	return knarrv1.GroupVersion().WithResource(knarrv1.AddonConfigResource)
}

// IsConfig reports whether a kind is AddonConfig.
func IsConfig(kind schema.GroupVersionKind) bool {
	return kind.Kind == knarrv1.AddonConfigKind && kind.Group == knarrv1.GroupVersion().Group
}

// Subject is an Addon, as far as it decides which AddonConfigs cover it.
type Subject struct {
	Name string
	// Path is its file's, below the manifests directory.
	Path string
}

// NewSubject takes the full path of a file, which may be on a server with another data directory than root's.
func NewSubject(name, root, file string) Subject {
	relative, err := filepath.Rel(root, file)
	if err != nil || !filepath.IsLocal(relative) {
		_, relative, _ = strings.Cut(file, "/server/manifests/")
	}
	return Subject{name, relative}
}

func (s Subject) depth() int { return strings.Count(s.Path, "/") }

func (s Subject) isPackaged() bool {
	// The files are embedded, so reading them cannot fail.
	packaged, _ := manifests.Packaged(&config.Control{Profile: config.ProfileCIS})
	return packaged[s.Path] != nil
}

// Configs is what a cluster has, and has had, of AddonConfigs.
type Configs struct {
	Present []*knarrv1.AddonConfig
	Records []Record
}

// Load reads the AddonConfigs and their records.
func Load(ctx context.Context, cluster *live.Cluster) (Configs, error) {
	var all Configs
	versions, err := cluster.Versions(ctx, Resource())
	var present []live.Object
	if len(versions) > 0 {
		present, err = cluster.List(ctx, knarrv1.GroupVersion().WithKind(knarrv1.AddonConfigKind), "", "")
	}
	if err != nil {
		return all, fmt.Errorf("read the AddonConfigs: %w", err)
	}
	for _, object := range present {
		typed := &knarrv1.AddonConfig{}
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, typed); err != nil {
			return all, fmt.Errorf("read the AddonConfig %s: %w", object.GetName(), err)
		}
		all.Present = append(all.Present, typed)
	}
	records, err := cluster.List(ctx, corev1.SchemeGroupVersion.WithKind("ConfigMap"), metav1.NamespaceSystem, RecordLabel)
	if err != nil {
		return all, fmt.Errorf("read the records of AddonConfigs: %w", err)
	}
	for _, object := range records {
		all.Records = append(all.Records, ParseRecord(&object))
	}
	return all, nil
}

func (c Configs) find(name string) *knarrv1.AddonConfig {
	for _, present := range c.Present {
		if present.Name == name {
			return present
		}
	}
	return nil
}

// NotFrom leaves out the AddonConfigs that an Addon's own file made, so that these do not
// keep the file from changing them. One for a directory stays, or a team could edit its own.
func (c Configs) NotFrom(addon string) Configs {
	isOwn := func(record Record) bool { return record.Owner == addon && record.Directory == "" }
	return Configs{
		slices.DeleteFunc(slices.Clone(c.Present), func(one *knarrv1.AddonConfig) bool { return isOwn(RecordOf(one)) }),
		slices.DeleteFunc(slices.Clone(c.Records), isOwn),
	}
}

// Settings are the AddonConfigs of one Addon, merged.
type Settings struct {
	// Configs lists them, weakest first.
	Configs []k3sv1.Input
	// Account is the one to make changes as.
	Account live.Account

	subject Subject
	// layers are the same AddonConfigs.
	layers          []*knarrv1.AddonConfig
	namespace       string
	pods            knarrv1.PodSettings
	restartOnChange bool
	// confinedTo is the innermost directory whose AddonConfig has an account.
	confinedTo string
	// sharesNamespace says that namespace is from the default or a directory's AddonConfig.
	sharesNamespace bool
}

// For merges the default, the AddonConfigs of the Addon's directories from the outermost, and
// its own. If one of them has been deleted, it returns an Error beside the others' settings.
func (c Configs) For(subject Subject) (Settings, error) {
	s := Settings{subject: subject}
	for _, present := range c.Present {
		if RecordOf(present).covers(subject) {
			s.layers = append(s.layers, present)
		}
	}
	slices.SortFunc(s.layers, func(a, b *knarrv1.AddonConfig) int {
		return cmp.Or(cmp.Compare(RecordOf(a).strength(), RecordOf(b).strength()), cmp.Compare(a.Name, b.Name))
	})
	for _, layer := range s.layers {
		s.add(layer)
	}
	if proxy := s.pods.Proxy; proxy != nil && proxy.HTTPProxy == "" && proxy.HTTPSProxy == "" {
		s.pods.Proxy = nil
	}
	for _, record := range c.Records {
		if record.covers(subject) && c.find(record.Name) == nil {
			return s, waitf(source.Position{}, "its AddonConfig %s has been deleted, so it is left as it is: "+
				"create that again, or go on without it by running `knarr kubectl delete configmap -n %s %s`",
				record.Name, metav1.NamespaceSystem, record.objectName())
		}
	}
	return s, nil
}

func (s *Settings) add(layer *knarrv1.AddonConfig) {
	ref := k3sv1.ObjectReference{
		APIVersion: knarrv1.GroupVersion().String(), Kind: knarrv1.AddonConfigKind, Name: layer.Name,
	}
	s.Configs = append(s.Configs, k3sv1.Input{ObjectReference: ref, ResourceVersion: layer.ResourceVersion})
	spec := layer.Spec
	if s.pods.NodeSelector == nil && len(spec.NodeSelector) > 0 {
		s.pods.NodeSelector = map[string]string{}
	}
	maps.Copy(s.pods.NodeSelector, spec.NodeSelector)
	s.pods.Tolerations = append(s.pods.Tolerations, spec.Tolerations...)
	s.pods.RegistryRewrites = append(s.pods.RegistryRewrites, spec.RegistryRewrites...)
	s.pods.Proxy = cmp.Or(spec.Proxy, s.pods.Proxy)
	if spec.RestartOnChange != nil {
		s.restartOnChange = *spec.RestartOnChange
	}
	if spec.Namespace == "" && spec.ServiceAccount == nil {
		return
	}
	// These two would break the cluster's own components, and the file that sets up the account.
	if layer.Name == knarrv1.DefaultAddonConfig && (live.OwnerOf(layer) == s.subject.Name || s.subject.isPackaged()) {
		return
	}
	if spec.Namespace != "" {
		s.namespace, s.sharesNamespace = spec.Namespace, spec.Directory != "" || layer.Name == knarrv1.DefaultAddonConfig
	}
	if spec.ServiceAccount != nil {
		s.Account = live.Account(*spec.ServiceAccount)
		s.confinedTo = cmp.Or(directoryOf(layer), s.confinedTo)
	}
}

// Names lists the AddonConfigs for a person.
func (s Settings) Names() string {
	var names []string
	for _, layer := range s.layers {
		names = append(names, layer.Name)
	}
	return strings.Join(names, ", ")
}

func directoryOf(one *knarrv1.AddonConfig) string {
	if one.Spec.Directory == "" {
		return ""
	}
	return path.Clean(one.Spec.Directory)
}
