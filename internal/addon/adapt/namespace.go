package adapt

import (
	"context"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"knarr/internal/addon/live"
	"knarr/internal/addon/podsettings"
	"knarr/internal/addon/source"
	k3sv1 "knarr/pkg/apis/k3s/v1"
)

// move is the change of one file's namespace.
type move struct {
	to string
	// moved holds the objects' old keys, and homes the old namespaces of the workloads.
	moved sets.Set[k3sv1.ObjectKey]
	homes sets.Set[string]
}

// moveTo puts objects in a namespace, and returns the Namespaces that the file no longer needs. Only the
// cluster knows which kinds have namespaces, and it ignores that of an object whose kind has none.
func moveTo(namespace string, drafts []*draft, result *Result) (vacated []*draft) {
	m := move{to: namespace, moved: sets.New[k3sv1.ObjectKey](), homes: sets.New[string]()}
	chartInputs := sets.New[k3sv1.ObjectKey]()
	for _, d := range drafts {
		if podsettings.PodOf(d.fields) != nil {
			m.homes.Insert(d.Key().Namespace)
		}
		if d.Kind.Group == helmGroup {
			chartInputs.Insert(d.chartInputs()...)
		}
	}
	left, inUse := sets.New[string](), sets.New(namespace)
	for _, d := range drafts {
		// A Role in kube-system grants a right over what is there, such as a lock.
		isGrant := (d.Kind.Kind == "Role" || d.Kind.Kind == "RoleBinding") && isSystem(d.Namespace)
		switch {
		case d.is("Namespace"):
		case d.isChart():
			// Moving the HelmChart itself would install a second release.
			spec := section(d.fields, "spec")
			spec["targetNamespace"], spec["createNamespace"] = namespace, true
			inUse.Insert(d.Namespace)
		case d.Kind.Group == helmGroup || chartInputs.Has(d.Key()) || isGrant && !m.homes.Has(d.Namespace):
			inUse.Insert(d.Namespace)
		default:
			m.moved.Insert(d.Key())
			left.Insert(d.Namespace)
			d.Namespace, result.Namespace = namespace, namespace
			section(d.fields, "metadata")["namespace"] = namespace
		}
	}
	for _, d := range drafts {
		m.follow(d)
		// Leaving out one that may be pruned would delete whatever else is in it.
		if d.is("Namespace") && left.Has(d.Name) && !inUse.Has(d.Name) && d.Annotations[k3sv1.PruneAnnotation] != "true" {
			vacated = append(vacated, d)
			result.NamespaceLabels = (&live.Object{Object: d.fields}).GetLabels()
			delete(result.NamespaceLabels, corev1.LabelMetadataName)
		}
	}
	return vacated
}

func isSystem(namespace string) bool { return strings.HasPrefix(namespace, "kube-") }

// follow points an object's references at the ServiceAccounts and Services that have moved.
func (m move) follow(d *draft) {
	switch d.Kind.Group {
	case "rbac.authorization.k8s.io":
		for _, subject := range listAt(d.fields, "subjects") {
			if textAt(subject, "kind") == "ServiceAccount" {
				m.repoint("ServiceAccount", subject)
			}
		}
	case "admissionregistration.k8s.io":
		for _, webhook := range listAt(d.fields, "webhooks") {
			m.repoint("Service", at(webhook, "clientConfig", "service"))
		}
	case "apiregistration.k8s.io":
		m.repoint("Service", at(d.fields, "spec", "service"))
	case "apiextensions.k8s.io":
		m.repoint("Service", at(d.fields, "spec", "conversion", "webhook", "clientConfig", "service"))
	case "":
		m.repoint("PersistentVolumeClaim", at(d.fields, "spec", "claimRef"))
	}
}

func (m move) repoint(kind string, reference any) {
	namespace, name := textAt(reference, "namespace"), textAt(reference, "name")
	isPodsDefault := kind == "ServiceAccount" && name == "default" && m.homes.Has(namespace)
	hasMoved := isPodsDefault || m.moved.Has(coreReference(kind, namespace, name).Key())
	if fields, ok := reference.(map[string]any); ok && hasMoved {
		fields["namespace"] = m.to
	}
}

// CheckMoves returns an Error if adapted content would start afresh in another namespace, and
// leave behind data of one of the objects that the Addon owns.
func CheckMoves(
	ctx context.Context, cluster *live.Cluster, addon string, owned []k3sv1.ManagedObject, adapted *source.File,
) error {
	existing, declared := sets.New[k3sv1.ObjectKey](), sets.New[k3sv1.ObjectKey]()
	for _, entry := range owned {
		existing.Insert(entry.Key())
	}
	// arriving holds the new objects, by kind and name.
	arriving := map[k3sv1.ObjectKey]source.Object{}
	for _, object := range adapted.Objects {
		declared.Insert(object.Key())
		if !existing.Has(object.Key()) {
			arriving[k3sv1.ObjectKey{Kind: object.Kind.GroupKind(), Name: object.Name}] = object
		}
	}
	losses := cluster.NewLossChecker()
	for _, entry := range owned {
		successor, moves := arriving[k3sv1.ObjectKey{Kind: entry.Key().Kind, Name: entry.Name}]
		if !moves || entry.Namespace == "" || declared.Has(entry.Key()) {
			continue
		}
		leftover, err := cluster.FindLeftover(ctx, addon, entry.ObjectReference)
		if err != nil {
			return err
		}
		if leftover == nil {
			continue
		}
		loss, err := losses.Loss(ctx, leftover.Object)
		if err != nil {
			return err
		}
		if loss != "" || leavesClaims(leftover.Object) {
			return waitf(successor.Position, "%s holds data, which cannot move to the namespace %s: undo the change of "+
				"namespace, or start there without the data by annotating it %s=false, which keeps the old object",
				entry, successor.Key().Namespace, k3sv1.PruneAnnotation)
		}
	}
	return nil
}

func leavesClaims(object *live.Object) bool {
	return object.GetKind() == "StatefulSet" && object.GetAnnotations()[k3sv1.PruneAnnotation] != "true" &&
		len(listAt(object.Object, "spec", "volumeClaimTemplates")) > 0
}
