package compose

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/kubernetes/scheme"

	k3sv1 "knarr/pkg/apis/k3s/v1"
)

// A strategy says how a project is laid out in the cluster.
type strategy string

const (
	ownNamespace    strategy = "namespace"
	sharedNamespace strategy = "shared-namespace"
	singlePod       strategy = "single-pod"
)

const (
	// ProjectLabel is on every object that a project becomes, and holds its name.
	ProjectLabel = "compose.knarr.io/project"
	// ServiceLabel on a pod holds the name of its Deployment or Job.
	ServiceLabel = "compose.knarr.io/service"

	revisionLabel = "compose.knarr.io/revision"
	// These begin the labels that say which names, networks and writable volumes a pod has.
	nameLabel    = "name.compose.knarr.io/"
	networkLabel = "network.compose.knarr.io/"
	volumeLabel  = "volume.compose.knarr.io/"
)

// IsFromProject reports whether an object, given as JSON, is one that a project has become.
func IsFromProject(object []byte) bool { return bytes.Contains(object, []byte(`"`+ProjectLabel+`":`)) }

// A translation makes the objects of one project.
type translation struct {
	*reader
	*project
	strategy strategy
	// id is the project's name as a DNS label.
	id, namespace string
	pods          []*pod
	// made holds what several services share, so that it is made once.
	made map[entryKey]sharedObject
	// writable are the host's paths that some container may write to.
	writable []string
	// published has the service that holds each port of the host.
	published map[string]*service
	result    Result
}

// A sharedObject is a claim, a config or a secret, as its users need it.
type sharedObject struct {
	source corev1.VolumeSource
	// digest covers a config's or a secret's content.
	digest string
}

func (t *translation) run() {
	t.made, t.published = map[entryKey]sharedObject{}, map[string]*service{}
	t.place()
	ordered := t.order()
	if len(t.faults) > 0 {
		return
	}
	t.group(ordered)
	t.findWritable()
	for _, p := range t.pods {
		t.buildPod(p)
	}
	t.addNames()
	t.isolate()
	// A revision may cover that of a service that started earlier.
	for _, s := range ordered {
		s.pod.followRestarts(s)
	}
	// A pod that waits must find the new version of what it waits for, so that is applied first.
	for _, p := range t.pods {
		t.addWorkload(p)
	}
}

// place chooses the namespace.
func (t *translation) place() {
	knarr := t.settings.Knarr
	t.strategy, t.id = cmp.Or(knarr.Strategy, ownNamespace), shortened(dnsName(t.name))
	t.namespace = cmp.Or(knarr.Namespace, t.id)
	key := "name"
	if knarr.Namespace != "" {
		key = "x-knarr.namespace"
	}
	if t.strategy == sharedNamespace {
		t.namespace = cmp.Or(knarr.Namespace, metav1.NamespaceDefault)
	}
	switch {
	case !slices.Contains([]strategy{ownNamespace, sharedNamespace, singlePod}, t.strategy):
		t.fail(t.top, "x-knarr.strategy", "it must be %s, %s or %s", ownNamespace, sharedNamespace, singlePod)
	case t.id == "":
		t.fail(t.top, "name", "the project needs a name with a Latin letter or a digit in it: add this key")
	case len(validation.IsDNS1123Label(t.namespace)) > 0:
		t.fail(t.top, key, "a namespace has at most 63 lower-case letters, digits and hyphens")
	case knarr.Node != "" && len(validation.IsDNS1123Subdomain(knarr.Node)) > 0:
		t.fail(t.top, "x-knarr.node", "it must be a name that `knarr kubectl get nodes` lists")
	case t.strategy == sharedNamespace:
	case slices.Contains([]string{"default", "kube-system", "kube-public", "kube-node-lease"}, t.namespace):
		t.fail(t.top, key, "the namespace %s cannot be the project's own: choose another name, or the strategy %s",
			t.namespace, sharedNamespace)
	default:
		meta := t.meta(t.namespace)
		meta.Namespace, meta.Annotations = "", map[string]string{k3sv1.PruneAnnotation: k3sv1.PruneWhenEmpty}
		t.add(t.top.at(key), &corev1.Namespace{ObjectMeta: meta})
	}
}

func (t *translation) fail(e *entry, path, format string, args ...any) {
	t.failAt(e.at(path), e, path, format, args...)
}

func (t *translation) failAt(at Position, e *entry, path, format string, args ...any) {
	t.faults = append(t.faults, e.fault(at, path, format, args...))
}

func (t *translation) note(format string, args ...any) {
	if note := fmt.Sprintf(format, args...); !slices.Contains(t.result.Notes, note) {
		t.result.Notes = append(t.result.Notes, note)
	}
}

func (t *translation) add(at Position, object runtime.Object) {
	// All these types are in the scheme.
	kinds, _, _ := scheme.Scheme.ObjectKinds(object)
	object.GetObjectKind().SetGroupVersionKind(kinds[0])
	t.result.Objects = append(t.result.Objects, Object{object, at})
}

func (t *translation) meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: name, Namespace: t.namespace, Labels: map[string]string{ProjectLabel: t.id}}
}

// objectName keeps the projects of a shared namespace from using each other's objects.
func (t *translation) objectName(parts ...string) string {
	if t.strategy == sharedNamespace {
		parts = append([]string{t.id}, parts...)
	}
	return safeName(parts...)
}

func safeName(parts ...string) string {
	joined := strings.Join(parts, "-")
	return shortened(cmp.Or(dnsName(joined), digest(joined)))
}

var notInDNSName = regexp.MustCompile(`[^a-z0-9-]`)

// dnsName turns each underscore into a hyphen, as the cluster's DNS does in a question.
func dnsName(name string) string {
	return strings.Trim(notInDNSName.ReplaceAllString(strings.ToLower(name), "-"), "-")
}

func shortened(name string) string {
	if len(name) <= validation.DNS1123LabelMaxLength {
		return name
	}
	sum := digest(name)
	return name[:validation.DNS1123LabelMaxLength-len(sum)-1] + "-" + sum
}

func digest(parts ...string) string {
	return fmt.Sprintf("%.6x", sha256.Sum256(fmt.Appendf(nil, "%q", parts)))
}
