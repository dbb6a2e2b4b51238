package deploy

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"knarr/internal/addon/live"
	"knarr/internal/addon/source"
	"knarr/internal/base/atomicfile"
	k3sv1 "knarr/pkg/apis/k3s/v1"
)

const (
	// pruneDelay is how long a file must be closed and unchanged, or gone,
	// before its objects are pruned.
	pruneDelay = 30 * time.Second
	// quietCheck is how often a file is examined during that time.
	quietCheck = time.Second
)

// quietPeriod measures for how long something has looked the same.
type quietPeriod struct {
	stamp string
	since time.Time
}

func (q *quietPeriod) hasLasted(stamp string, disturbed bool) bool {
	if disturbed || q.stamp != stamp || q.since.IsZero() {
		*q = quietPeriod{stamp, time.Now()}
	}
	return time.Since(q.since) >= pruneDelay
}

// updateInventory lists the declared objects, and prunes the others once the
// whole file has been applied and left alone.
func (p *pass) updateInventory(ctx context.Context, declared map[k3sv1.ObjectKey]k3sv1.ManagedObject) {
	inventory := slices.Collect(maps.Values(declared))
	var rest []k3sv1.ManagedObject
	for _, entry := range p.inventory {
		if _, kept := declared[entry.Key()]; !kept {
			rest = append(rest, entry)
		}
	}
	if len(rest) == 0 || len(p.faults) > 0 {
		p.quiet = quietPeriod{}
		// Until the file has been applied whole, nothing counts as removed.
		for i := range rest {
			rest[i].Removed = false
		}
	} else {
		rest = p.pruneRemoved(ctx, rest)
	}
	p.inventory = append(inventory, rest...)
	slices.SortFunc(p.inventory, func(a, b k3sv1.ManagedObject) int {
		return cmp.Or(cmp.Compare(pruneRank(a), pruneRank(b)), cmp.Compare(a.Kind, b.Kind),
			cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name), cmp.Compare(a.APIVersion, b.APIVersion))
	})
}

// pruneRank puts Namespaces last in the inventory, so that pruning has emptied them by then.
func pruneRank(object k3sv1.ManagedObject) int {
	if object.APIVersion == "v1" && object.Kind == "Namespace" {
		return 1
	}
	return 0
}

func (p *pass) pruneRemoved(ctx context.Context, removed []k3sv1.ManagedObject) []k3sv1.ManagedObject {
	for i := range removed {
		removed[i].Removed = true
	}
	subject := fmt.Sprint(len(removed), " objects are")
	if len(removed) == 1 {
		subject = "1 object is"
	}
	if len(p.file.EmptyInputs) > 0 && !p.pruneOrphans {
		p.quiet = quietPeriod{}
		p.notef("%s no longer declared, and kept because %s has no objects: restore it, "+
			"or take it out of the kustomization to prune them", subject, p.file.EmptyInputs[0])
		return p.sweep(ctx, removed, false)
	}
	stamp, open := p.file.Stamp()
	if !p.quiet.hasLasted(p.file.Checksum+stamp, open) {
		p.dueIn(quietCheck)
		p.notef("%s no longer in the file: pruning waits until it has been unchanged for %s", subject, pruneDelay)
		return removed
	}
	return p.sweep(ctx, removed, true)
}

// sweep goes through objects that the Addon no longer declares, deletes those
// that may go if asked to, and returns those that are still its own.
func (p *pass) sweep(ctx context.Context, objects []k3sv1.ManagedObject, remove bool) (kept []k3sv1.ManagedObject) {
	losses, search := p.cluster.NewLossChecker(), newMoveSearch(p.tracker, p.addon.Spec.Source, objects)
	search.ignores = p.hasOtherAccount
	if project := p.hidingProject(); project != "" {
		p.notef("the file is not read or pruned while it is in the folder of %s: move one of them", project)
		remove = false
	}
	for _, entry := range objects {
		leftover, err := p.cluster.FindLeftover(ctx, p.name, entry.ObjectReference)
		switch newOwners := p.heirsOf(entry.Key()); {
		case err != nil:
		case leftover == nil:
			continue
		case len(newOwners) > 0:
			// It has moved to another file, which takes it over.
			p.queue.Add(newOwners[0])
		case !remove:
		case p.someAreDown:
			p.notef("%s is kept until all servers are up", entry)
		default:
			if file := search.possibleNewFile(entry); file != "" {
				p.notef("%s is kept until %s can be read, in case it has moved there", entry, file)
				break
			}
			var deleted bool
			deleted, err = p.prune(ctx, losses, entry, leftover)
			if deleted {
				continue
			}
		}
		if err != nil {
			p.notef("cannot prune %s: %v", entry, err)
			p.dueIn(slowestRetry)
		}
		kept = append(kept, entry)
	}
	return kept
}

// hidingProject returns the Compose file that has arrived beside the Addon's own file, which is not gone.
func (p *pass) hidingProject() string {
	if p.file != nil || p.isDisabled() || !atomicfile.Exists(p.addon.Spec.Source) {
		return ""
	}
	return source.ComposeFileAbove(p.tracker.root, p.addon.Spec.Source)
}

// prune deletes an object unless data would go with it.
func (p *pass) prune(
	ctx context.Context, losses *live.LossChecker, entry k3sv1.ManagedObject, leftover *live.Leftover,
) (deleted bool, err error) {
	loss, err := losses.Loss(ctx, leftover.Object)
	if err != nil {
		return false, err
	}
	if loss != "" {
		p.notef("%s is kept because deleting it %s: to accept that, delete it yourself or annotate it %s=true",
			entry, loss, k3sv1.PruneAnnotation)
		return false, nil
	}
	if err := leftover.Delete(ctx); err != nil {
		return false, err
	}
	p.log.Info(fmt.Sprintf("pruned %s of the Addon %s", entry, p.name))
	p.events.Eventf(p.addon, corev1.EventTypeNormal, "PrunedObject", "Deleted %s", entry)
	return true, nil
}

// notef adds a remark to the Addon's message.
func (p *pass) notef(format string, args ...any) {
	p.notes = append(p.notes, fmt.Sprintf(format, args...))
}
