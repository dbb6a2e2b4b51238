package deploy

import (
	"context"
	"fmt"
	"path/filepath"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"knarr/internal/addon/source"
	k3sv1 "knarr/pkg/apis/k3s/v1"
)

// reconcileInactive is the pass for an Addon whose file is skipped, disabled, emptied or gone.
func (p *pass) reconcileInactive(ctx context.Context) error {
	owned := p.ownedObjects()
	p.active, p.objects, p.inventory = nil, nil, nil
	if err := p.chooseAccount(); err != nil {
		return err
	}
	p.tracker.publish(p.name, p.file, outcome{}, false)
	path := p.addon.Spec.Source
	var (
		state        k3sv1.State
		why, message string
		remove       bool
	)
	switch {
	case p.isDisabled():
		state, message, remove = k3sv1.StateDisabled, "it is disabled", true
		if p.addon.Status.State != state {
			p.events.Eventf(p.addon, corev1.EventTypeNormal, "DeletingManifest", "Deleting manifest at %q", path)
		}
		p.dueIn(resyncInterval)
	case p.file != nil && p.file.Skipped:
		state, message = k3sv1.StateSkipped, "a .skip file hides "+path+", so its objects are left as they are"
	default:
		what := "is gone and its objects remain"
		if p.file != nil {
			what = "has no objects, and those that it had remain"
		}
		state = k3sv1.StateOrphaned
		message = fmt.Sprintf("%s %s: `knarr addon prune %s` removes them", path, what, p.name)
		why, remove = p.judgeOrphan()
	}
	if state != k3sv1.StateOrphaned {
		p.quiet = quietPeriod{}
	}
	if remove && p.lostConfig != nil {
		remove = false
		p.notef("%v", p.lostConfig)
	}

	kept := p.sweep(ctx, owned, remove)
	if len(kept) == 0 && p.file == nil {
		return p.addons.Delete(ctx, p.name, *metav1.NewRVDeletionPrecondition(p.addon.ResourceVersion))
	}
	if p.file != nil && p.file.IsEmpty() {
		if len(kept) == 0 {
			p.inventory = []k3sv1.ManagedObject{}
			return p.reconcileActive(ctx)
		}
		// This tells another server that its file may take them over.
		for i := range kept {
			kept[i].Removed = true
		}
	}
	updated := p.addon.DeepCopy()
	status := &updated.Status
	status.State, status.Error, status.Objects = state, nil, kept
	status.Message = summary(append([]string{message}, p.notes...), 2)
	p.recordServer(status)
	setCondition(status, k3sv1.ConditionApplied, metav1.ConditionUnknown, string(state), message)
	setCondition(status, k3sv1.ConditionReady, metav1.ConditionUnknown, string(state), message)
	meta.RemoveStatusCondition(&status.Conditions, k3sv1.ConditionDrifted)
	if state == k3sv1.StateOrphaned {
		setCondition(status, k3sv1.ConditionOrphaned, metav1.ConditionTrue, why, message)
	} else {
		meta.RemoveStatusCondition(&status.Conditions, k3sv1.ConditionOrphaned)
	}
	return p.save(ctx, updated)
}

// isDisabled also covers a packaged file, which disabling has removed.
func (p *pass) isDisabled() bool {
	if p.file != nil {
		return p.file.Disabled
	}
	relative, err := filepath.Rel(p.tracker.root, p.addon.Spec.Source)
	return err == nil && source.Disabled(relative, p.disables)
}

func (p *pass) judgeOrphan() (why string, remove bool) {
	earlier := meta.FindStatusCondition(p.addon.Status.Conditions, k3sv1.ConditionOrphaned)
	if p.vanished || earlier != nil && earlier.Reason == k3sv1.ReasonDirectoryLost {
		return k3sv1.ReasonDirectoryLost, false
	}
	why = "FileDeleted"
	stamp, open := "gone", false
	if p.file != nil {
		why = "FileEmptied"
		stamp, open = p.file.Stamp()
	}
	if p.pruneOrphans {
		remove = p.quiet.hasLasted(stamp, open)
		if wait := pruneDelay - time.Since(p.quiet.since); wait > 0 {
			p.dueIn(wait)
		}
		p.dueIn(resyncInterval)
	}
	return why, remove
}
