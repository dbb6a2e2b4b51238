package live

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/version"
	apiversion "k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/kubernetes/scheme"
	kubernetes "k8s.io/component-base/version"
)

// NoKindError says that the cluster does not serve a kind.
type NoKindError struct {
	Kind schema.GroupVersionKind
	// Meant is a kind that is served, and differs from Kind only in spelling.
	Meant string
}

func (e NoKindError) Error() string {
	if e.Meant != "" {
		return fmt.Sprintf("%s has no kind %s: write kind: %s", e.Kind.GroupVersion(), e.Kind.Kind, e.Meant)
	}
	if err := CheckBuiltInKind(e.Kind); err != nil {
		return err.Error()
	}
	if IsBuiltInGroup(e.Kind.Group) {
		return fmt.Sprintf("the kind %s in %s is switched off: use a stable apiVersion, or switch it on with "+
			"--kube-apiserver-arg=runtime-config=%[2]s=true and its feature gate", e.Kind.Kind, e.Kind.GroupVersion())
	}
	return fmt.Sprintf("the cluster does not serve the kind %s in %s yet: add its CRD or chart, "+
		"or correct the kind and apiVersion",
		e.Kind.Kind, e.Kind.GroupVersion())
}

// IsWrongKind reports whether err is a NoKindError that no CRD can cure.
func IsWrongKind(err error) bool {
	missing, is := errors.AsType[NoKindError](err)
	return is && (missing.Meant != "" || IsBuiltInGroup(missing.Kind.Group))
}

// meantAmong returns the served kind that a name misspells, or "".
func meantAmong(served []metav1.APIResource, kind schema.GroupVersionKind) string {
	for _, resource := range served {
		if !strings.Contains(resource.Name, "/") && strings.EqualFold(resource.Kind, kind.Kind) {
			return resource.Kind
		}
	}
	return ""
}

// CheckBuiltInKind needs no cluster. It refuses a kind in one of Kubernetes's
// own groups that this version has removed or never had, and names the right one.
func CheckBuiltInKind(kind schema.GroupVersionKind) error {
	removed := removedIn(kind)
	exists := scheme.Scheme.Recognizes(kind) || slices.Contains(extensionKinds(), kind)
	if !IsBuiltInGroup(kind.Group) || exists && removed == "" {
		return nil
	}
	problem := fmt.Sprintf("Kubernetes %s has no kind %s in %s",
		kubernetes.DefaultKubeBinaryVersion, kind.Kind, kind.GroupVersion())
	if removed != "" {
		problem = fmt.Sprintf("Kubernetes %s removed %s from %s", removed, kind.Kind, kind.GroupVersion())
	}
	meant := closestKind(kind)
	switch {
	case kind.Kind == "PodSecurityPolicy":
		return errors.New("since Kubernetes 1.25 this kind is gone: remove it, " +
			"and label namespaces for Pod Security admission")
	case meant.Empty():
		return fmt.Errorf("%s: correct the kind and apiVersion", problem)
	case meant.GroupVersion() == kind.GroupVersion():
		return fmt.Errorf("%s: write kind: %s", problem, meant.Kind)
	case meant.Kind == kind.Kind:
		return fmt.Errorf("%s: write apiVersion: %s, whose fields may differ", problem, meant.GroupVersion())
	}
	return fmt.Errorf("%s: write apiVersion: %s and kind: %s", problem, meant.GroupVersion(), meant.Kind)
}

// CRDs returns the resource of CustomResourceDefinitions.
func CRDs() schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}
}

// extensionKinds are the built-in ones that client-go does not know.
func extensionKinds() []schema.GroupVersionKind {
	return []schema.GroupVersionKind{
		{Group: "apiextensions.k8s.io", Version: "v1", Kind: "CustomResourceDefinition"},
		{Group: "apiregistration.k8s.io", Version: "v1", Kind: "APIService"},
	}
}

// IsBuiltInGroup reports whether no CRD can be in a group. That of a CRD must have a dot.
func IsBuiltInGroup(group string) bool {
	inGroup := func(kind schema.GroupVersionKind) bool { return kind.Group == group }
	return !strings.Contains(group, ".") || scheme.Scheme.IsGroupRegistered(group) ||
		slices.ContainsFunc(extensionKinds(), inGroup)
}

// removedIn returns the release that stopped serving a kind, or "" if none has yet.
func removedIn(kind schema.GroupVersionKind) string {
	object, _ := scheme.Scheme.New(kind)
	lifecycle, ends := object.(interface{ APILifecycleRemoved() (major, minor int) })
	if !ends {
		return ""
	}
	major, minor := lifecycle.APILifecycleRemoved()
	release := version.MajorMinor(uint(major), uint(minor))
	if version.MustParse(kubernetes.DefaultKubeBinaryVersion).LessThan(release) {
		return ""
	}
	return release.String()
}

// closestKind returns the newest version of the kind with this name or plural,
// in any letter case, preferring its own group.
func closestKind(kind schema.GroupVersionKind) (closest schema.GroupVersionKind) {
	candidates := slices.AppendSeq(extensionKinds(), maps.Keys(scheme.Scheme.AllKnownTypes()))
	candidates = slices.DeleteFunc(candidates, func(known schema.GroupVersionKind) bool {
		plural, _ := meta.UnsafeGuessKindToResource(known)
		named := strings.EqualFold(known.Kind, kind.Kind) || strings.EqualFold(plural.Resource, kind.Kind)
		return !named || removedIn(known) != ""
	})
	own := slices.DeleteFunc(slices.Clone(candidates), func(known schema.GroupVersionKind) bool {
		return known.Group != kind.Group
	})
	if len(own) > 0 {
		candidates = own
	}
	if len(candidates) == 0 {
		return closest
	}
	slices.SortFunc(candidates, func(a, b schema.GroupVersionKind) int { return strings.Compare(a.Group, b.Group) })
	return slices.MaxFunc(candidates, func(a, b schema.GroupVersionKind) int {
		return apiversion.CompareKubeAwareVersionStrings(a.Version, b.Version)
	})
}
