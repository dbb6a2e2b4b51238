package deploy

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"knarr/internal/addon/live"
	"knarr/internal/addon/source"
	k3sv1 "knarr/pkg/apis/k3s/v1"
)

// When the API says that a kind or namespace is missing, that answer serves for
// all the Addon's objects that need it, until a watch reports a change.

// discoveryLag bounds how long discovery takes to show a new CRD or APIService.
// Nothing announces that moment.
const discoveryLag = 30 * time.Second

type missingKind struct {
	err     error
	askedAt time.Time
	// notServed tells the API's answer from a failure to get one.
	notServed bool
}

type missingNamespace struct {
	err error
	// phase is Terminating, or empty if there is no such Namespace.
	phase corev1.NamespacePhase
}

// locate asks about a kind at most once in a pass.
func (p *pass) locate(declared *source.Object) (live.Target, error) {
	cluster, err := p.clusterFor(declared)
	if err != nil {
		return live.Target{}, err
	}
	changedAt := p.watches.groupChangedAt(declared.Kind.Group)
	missing, known := p.missingKinds[declared.Kind]
	isFinal := missing.notServed && missing.askedAt.After(changedAt.Add(discoveryLag))
	if !known || !isFinal && missing.askedAt.Before(p.startedAt) {
		askedAt := time.Now()
		target, err := cluster.Locate(declared.Kind, declared.Namespace, declared.Name)
		if err == nil {
			delete(p.missingKinds, declared.Kind)
			return target, nil
		}
		if p.missingKinds == nil {
			p.missingKinds = map[schema.GroupVersionKind]missingKind{}
		}
		// The error is worded once, since that may search all known kinds.
		worded := faultf(objectFault(declared, err).reason, "%v", err)
		missing = missingKind{worded, askedAt, live.IsNoKind(err)}
		p.missingKinds[declared.Kind] = missing
	}
	if missing.notServed {
		p.awaited++
		p.noteMissingKind(declared)
		if !isFinal {
			p.dueIn(max(min(time.Since(changedAt)/2, slowestRetry), firstRetry))
		}
	}
	return live.Target{}, missing.err
}

// awaitNamespace returns why no object can be created in a namespace, if that is
// known. phase is what the watch says of the Namespace now.
func (p *pass) awaitNamespace(namespace string, phase corev1.NamespacePhase) error {
	missing, known := p.missingNamespaces[namespace]
	if !known || missing.phase != phase {
		delete(p.missingNamespaces, namespace)
		return nil
	}
	p.awaited++
	return missing.err
}

// noteMissingNamespace needs the phase from before the refused request, or it
// could overlook the Namespace's arrival.
func (p *pass) noteMissingNamespace(namespace string, phase corev1.NamespacePhase, refusal error) error {
	if !apierrors.IsNotFound(refusal) {
		// The API's words name the one object that it refused.
		refusal = faultf(reasonWaitingForNamespace, "its namespace %q is being deleted", namespace)
	}
	if p.missingNamespaces == nil {
		p.missingNamespaces = map[string]missingNamespace{}
	}
	p.missingNamespaces[namespace] = missingNamespace{refusal, phase}
	// It may appear before the Addon is listed as waiting.
	p.dueIn(firstRetry)
	return p.awaitNamespace(namespace, phase)
}

// createNamespace makes the one that an AddonConfig names, unless a file is going to.
func (p *pass) createNamespace(ctx context.Context) {
	if p.active == nil || p.active.Namespace == "" || p.watches.namespacePhase(p.active.Namespace) != "" {
		return
	}
	key := k3sv1.ObjectKey{Kind: schema.GroupKind{Kind: "Namespace"}, Name: p.active.Namespace}
	if len(slices.DeleteFunc(p.tracker.othersDeclaring(key, ""), p.hasOtherAccount)) > 0 {
		return
	}
	switch err := p.cluster.CreateNamespace(ctx, key.Name, p.active.NamespaceLabels); {
	case err == nil:
		p.events.Eventf(p.addon, corev1.EventTypeNormal, "CreatedNamespace", "Created Namespace %s", key.Name)
	case apierrors.IsForbidden(err):
		p.addFileFault(reasonWaitingForNamespace, p.file.Path, "create the namespace "+key.Name+": "+err.Error())
	case !apierrors.IsAlreadyExists(err):
		p.addFileFault(reasonApply, p.file.Path, "create the namespace "+key.Name+": "+err.Error())
	}
}
