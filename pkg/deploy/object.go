package deploy

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"knarr/internal/addon/health"
	"knarr/internal/addon/live"
	"knarr/internal/addon/source"
	k3sv1 "knarr/pkg/apis/k3s/v1"
)

const (
	driftAnnotation = "knarr.io/drift"
	// repairInterval keeps a dispute with another controller slow.
	repairInterval = 10 * time.Second
)

// managedObject is one declared object and what is known of it in the cluster.
type managedObject struct {
	declared *source.Object
	entry    k3sv1.ManagedObject
	// applied says that this content has been accepted once, and owned that the
	// object belongs in the Addon's list.
	applied, owned bool
	// settledAt is the resource version at which nothing was left to do but watch it.
	settledAt  string
	trouble    *trouble
	drift      string
	repairedAt time.Time
	// chartFailed does not count as a fault, which would stop pruning: removing a HelmChartConfig may be the cure.
	chartFailed bool
	// expiresAfter is the earliest that a Job can delete itself.
	expiresAfter time.Time
	// concealed is set if it holds values from Secrets, and liveSecrets are those that the cluster's copy had.
	concealed   []byte
	liveSecrets []string
	restarts    restartState
}

func (p *pass) syncObject(ctx context.Context, object *managedObject) {
	switch err := p.tryIfDue(ctx, object); {
	case err != nil:
		object.settledAt, object.drift, object.trouble = "", "", nil
		p.faults = append(p.faults, objectFault(object.declared, err))
	case object.trouble == nil:
	case object.trouble.fault != nil:
		p.faults = append(p.faults, object.trouble.fault)
	default:
		p.notReady = append(p.notReady, object.entry.String()+": "+object.trouble.notReady)
	}
	if object.drift != "" {
		p.drifted = append(p.drifted, object.entry.String()+" differs from the file in "+object.drift)
	}
}

// tryIfDue makes no request whose answer is known. It fails if the object's kind
// or namespace is missing, and records any other error as the object's trouble.
func (p *pass) tryIfDue(ctx context.Context, object *managedObject) error {
	target, err := p.locate(object.declared)
	if err != nil {
		return err
	}
	object.entry.ObjectReference = target.ObjectReference
	if err := p.refreshStamp(ctx, object); err != nil {
		return err
	}
	version := p.watches.version(ctx, target)
	if version != "" && version == object.settledAt {
		object.applied = true
		return nil
	}
	phase := p.watches.namespacePhase(target.Namespace)
	if err := p.awaitNamespace(target.Namespace, phase); err != nil || p.isPostponed(object, version) {
		return err
	}
	notReady, err := p.converge(ctx, object, target)
	// If the watch disagrees with the API, no event may follow.
	if live.IsNoNamespace(err) && target.Namespace != "" && phase != corev1.NamespaceActive {
		return p.noteMissingNamespace(target.Namespace, phase, err)
	}
	p.noteTrouble(object, version, notReady, err)
	return nil
}

// converge makes the object as declared, and returns what keeps it from being ready.
func (p *pass) converge(ctx context.Context, object *managedObject, target live.Target) (notReady string, err error) {
	object.settledAt, object.drift = "", ""
	current, err := target.Get(ctx)
	if err != nil {
		return "", err
	}
	if current == nil && p.ranAlready(object) {
		object.applied, object.owned = true, true
		return "", nil
	}
	if p.addon.Status.Adaptation.Checksum != "" {
		// An error may quote the value that is being replaced.
		object.liveSecrets = slices.Concat(object.liveSecrets, live.HiddenValues(current))
		slices.Sort(object.liveSecrets)
		object.liveSecrets = slices.Compact(object.liveSecrets)
	}
	current, err = p.enforce(ctx, object, target.Concealing(object.stamped(object.concealed, current)), current)
	if err != nil {
		return "", err
	}
	object.applied, object.owned, object.restarts.isNew = true, true, false
	object.noteRun(current)

	problem, err := p.health.Problem(ctx, current)
	if err != nil {
		problem = err.Error()
	}
	_, object.chartFailed = errors.AsType[health.FailedError](err)
	// A HelmChartConfig's readiness changes with its chart, and a workload's problem with its pods.
	kind := object.declared.Kind.GroupKind()
	lastsUntilChanged := problem == "" && kind.String() != health.HelmChartConfig || health.IsSelfReporting(kind)
	if lastsUntilChanged && !object.wantsRepair(current) {
		object.settledAt = current.GetResourceVersion()
	}
	return problem, nil
}

// enforce returns the object after whatever write it needs.
func (p *pass) enforce(
	ctx context.Context, object *managedObject, target live.Target, current *live.Object,
) (*live.Object, error) {
	if err := p.mayWrite(ctx, target, current); err != nil {
		return nil, err
	}
	if !object.applied {
		return p.write(ctx, object, target, current)
	}
	if object.needsRestart(current) {
		restarted, err := p.write(ctx, object, target, current)
		if err == nil {
			p.events.Eventf(p.addon, corev1.EventTypeNormal, "RestartedWorkload",
				"Restarted %s, since a ConfigMap or Secret that it uses has changed", target)
		}
		return restarted, err
	}
	if current != nil && live.OwnerOf(current) == p.name {
		if err := p.findDrift(ctx, object, target, current); err != nil || !object.wantsRepair(current) {
			return current, err
		}
	}
	if wait := repairInterval - time.Since(object.repairedAt); wait > 0 {
		p.dueIn(wait)
		if current == nil {
			return nil, faultf(reasonWaitingForObject, "it was deleted again, and will be restored shortly")
		}
		return current, nil
	}
	repaired, err := p.write(ctx, object, target, current)
	if err == nil {
		object.repairedAt, object.drift = time.Now(), ""
		p.events.Eventf(p.addon, corev1.EventTypeNormal, "RestoredObject", "Restored %s from %s",
			target, object.declared.Position)
	}
	return repaired, err
}

// mayWrite gives an object that two files declare to the one that has it.
func (p *pass) mayWrite(ctx context.Context, target live.Target, current *live.Object) error {
	if current == nil {
		return p.awaitChartConfig(ctx, target)
	}
	if current.GetDeletionTimestamp() != nil {
		return faultf(reasonWaitingForObject, "it is being deleted, and will be created again once it has gone")
	}
	owner := live.OwnerOf(current)
	if owner == p.name || owner == "" {
		return nil
	}
	if p.tracker.unparsed()[owner] != nil {
		return faultf(reasonWaitingForObject, "%s owns it and cannot be read at present", p.tracker.pathOf(owner))
	}
	other := p.watches.addon(owner)
	if other != nil && other.Status.Adaptation.Checksum != "" && !p.tracker.isAdapted(owner) {
		return faultf(reasonWaitingForObject, "%s owns it and is yet to be adapted", p.tracker.pathOf(owner))
	}
	key := target.Key()
	if slices.Contains(p.tracker.othersDeclaring(key, p.name), owner) || p.declaredElsewhere(owner, key) {
		return faultf(reasonConflict, "%s (Addon %s) declares it too and owns it: remove it from one of the files",
			p.tracker.pathOf(owner), owner)
	}
	return nil
}

// awaitChartConfig holds a new HelmChart until its HelmChartConfig exists. The
// first install should have the user's values: a CNI may not get a second.
func (p *pass) awaitChartConfig(ctx context.Context, target live.Target) error {
	if target.Key().Kind.String() != health.HelmChart {
		return nil
	}
	config := target.ObjectReference
	config.Kind = "HelmChartConfig"
	for _, other := range p.tracker.othersDeclaring(config.Key(), p.name) {
		_, found, err := p.cluster.Find(ctx, config)
		if err != nil {
			return err
		}
		if found == nil && p.tracker.worthWaitingFor(other, p.name) {
			return faultf(reasonWaitingForObject, "its HelmChartConfig in %s goes first", p.tracker.pathOf(other))
		}
	}
	return nil
}

func (p *pass) write(
	ctx context.Context, object *managedObject, target live.Target, current *live.Object,
) (*live.Object, error) {
	if live.BecomesLocal(current, object.declared.JSON) && live.OwnerOf(current) == p.name {
		if err := target.Delete(ctx, current); err != nil {
			return nil, err
		}
		// Creating it at once could hide the deletion from the aggregator.
		return nil, faultf(reasonWaitingForObject, "it is being replaced")
	}
	var warnings []string
	content := object.stamped(object.declared.JSON, current)
	written, err := target.Apply(live.CollectWarnings(ctx, &warnings), p.name, content, current)
	if live.NeedsReplacing(current, err) {
		return p.replace(ctx, object, target, current, err)
	}
	if err != nil {
		return nil, err
	}
	for _, warning := range warnings {
		text := fmt.Sprintf("%s: %s: %s", object.declared.Position, target, p.redact(object, warning))
		p.log.Warn(text)
		p.events.Event(p.addon, corev1.EventTypeWarning, "ManifestWarning", text)
	}
	if current != nil && live.OwnerOf(current) != "" && live.OwnerOf(current) != p.name {
		p.queue.Add(live.OwnerOf(current))
	}
	return written, nil
}

// replace deletes and re-creates an object whose update was refused, where
// that is allowed and the new one is valid.
func (p *pass) replace(
	ctx context.Context, object *managedObject, target live.Target, current *live.Object, refusal error,
) (*live.Object, error) {
	if err := p.cluster.MayReplace(ctx, object.declared.Annotations, current, refusal); err != nil {
		return nil, err
	}
	content := object.stamped(object.declared.JSON, current)
	if err := target.CheckReplacement(ctx, p.name, content, current); err != nil {
		return nil, fmt.Errorf("its replacement is not valid, so it was kept: %w", err)
	}
	if err := target.Delete(ctx, current); err != nil {
		return nil, err
	}
	p.events.Eventf(p.addon, corev1.EventTypeNormal, "ReplacedObject", "Deleted %s to create it again", target)
	created, err := target.Apply(ctx, p.name, content, nil)
	if apierrors.IsAlreadyExists(err) {
		return nil, faultf(reasonWaitingForObject, "it is being replaced")
	}
	return created, err
}

// findDrift asks the API what applying would change. Comparing locally would
// mistake defaults and respelt values for edits.
func (p *pass) findDrift(ctx context.Context, object *managedObject, target live.Target, current *live.Object) error {
	wanted, err := target.Preview(ctx, p.name, object.stamped(object.declared.JSON, current), current)
	switch {
	case live.IsImmutable(err):
		object.drift = "a field that cannot change"
	case apierrors.IsConflict(err):
		// It keeps changing, which brings another pass.
	case err != nil:
		return err
	case wanted.GetResourceVersion() != current.GetResourceVersion():
		// It changed meanwhile, which brings another pass.
	default:
		object.drift = strings.Join(live.ChangedFields(current, wanted), ", ")
	}
	return nil
}

func (o *managedObject) wantsRepair(current *live.Object) bool {
	optedIn := o.declared.Annotations[driftAnnotation] == "repair" ||
		current.GetAnnotations()[driftAnnotation] == "repair"
	return o.drift != "" && optedIn
}
