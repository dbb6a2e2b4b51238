package deploy

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// No watch says when a webhook is back or an image has been pulled, so objects
// that are refused or not ready must be tried again. Of many with the same
// trouble, a pass tries only a few, and the rest once one of those succeeds.

// retriesPerPass is in addition to the objects that the status names.
const retriesPerPass = 10

// trouble is what kept an object from being ready when it was last tried.
type trouble struct {
	// Either it has a fault, or it is applied and notReady says what it lacks.
	fault    *fault
	notReady string
	// version is the object's resource version then, if it had one.
	version string
	triedAt time.Time
	// postponed says that this pass tries others instead.
	postponed bool
}

// postponeRetries lets objects of one kind and reason take turns.
func postponeRetries(objects []*managedObject) {
	type group struct {
		kind   schema.GroupVersionKind
		reason reason
	}
	groups := map[group][]*trouble{}
	for _, object := range objects {
		if object.trouble == nil {
			continue
		}
		object.trouble.postponed = false
		if object.settledAt != "" {
			// It is not tried again until it changes, so it needs no turn.
			continue
		}
		key := group{kind: object.declared.Kind}
		if object.trouble.fault != nil {
			key.reason = object.trouble.fault.reason
		}
		groups[key] = append(groups[key], object.trouble)
	}
	for _, troubles := range groups {
		unnamed := troubles[min(maxListed, len(troubles)):]
		slices.SortStableFunc(unnamed, func(a, b *trouble) int { return a.triedAt.Compare(b.triedAt) })
		for i, waiting := range unnamed {
			waiting.postponed = i >= retriesPerPass
		}
	}
}

// isPostponed reports whether the object's last trouble stands for this pass.
func (p *pass) isPostponed(object *managedObject, version string) bool {
	last := object.trouble
	if last == nil || !last.postponed || last.version != version || p.unblocked {
		return false
	}
	isConflict := last.fault != nil && last.fault.reason == reasonConflict
	return !isConflict || len(p.tracker.othersDeclaring(object.entry.Key(), p.name)) > 0
}

// noteTrouble records the outcome of trying an object at a version.
func (p *pass) noteTrouble(object *managedObject, version, notReady string, err error) {
	before := object.trouble
	object.trouble = nil
	if err != nil || notReady != "" {
		object.trouble = &trouble{notReady: p.redact(object, notReady), version: version, triedAt: time.Now()}
	}
	if err != nil {
		object.trouble.fault = objectFault(object.declared, err)
		object.trouble.fault.message = p.redact(object, object.trouble.fault.message)
	}
	// If it succeeded without having changed, the cause lay outside it.
	if before != nil && before.version == version && err == nil && (before.fault != nil || notReady == "") {
		p.unblocked = true
	}
}
