package deploy

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"knarr/internal/addon/live"
	k3sv1 "knarr/pkg/apis/k3s/v1"
)

// A Job with ttlSecondsAfterFinished deletes itself, and restoring it would
// run it for ever. The Addon's status remembers such runs.

const failedSuffix = "-failed"

func runID(content []byte) string { return fmt.Sprintf("%.8x", sha256.Sum256(content)) }

// shown is the content without secret values, which a run's name must not help to guess.
func (o *managedObject) shown() []byte {
	if o.concealed != nil {
		return o.concealed
	}
	return o.declared.JSON
}

func (o *managedObject) noteRun(current *live.Object) {
	ttl, expires, _ := unstructured.NestedInt64(current.Object, "spec", "ttlSecondsAfterFinished")
	if !expires || o.entry.Kind != "Job" {
		return
	}
	o.entry.RanOnce, o.expiresAfter = runID(live.Canonical(o.shown())), time.Time{}
	switch {
	case live.HasCondition(current, "Failed"):
		o.entry.RanOnce += failedSuffix
	case !live.HasCondition(current, "Complete"):
		// Completion times are rounded down to the second.
		o.expiresAfter = time.Now().Add(time.Duration(ttl-1) * time.Second)
	}
}

// ranAlready reports whether a missing object is a Job that deleted itself.
func (p *pass) ranAlready(object *managedObject) bool {
	if object.entry.Kind != "Job" || time.Now().Before(object.expiresAfter) {
		return false
	}
	// An earlier release's status names a run by the content as written, and an upgrade must not repeat that run.
	id, asWritten := runID(live.Canonical(object.shown())), runID(object.shown())
	for _, run := range []string{id, id + failedSuffix, asWritten, asWritten + failedSuffix} {
		recorded := k3sv1.ManagedObject{ObjectReference: object.entry.ObjectReference, RanOnce: run}
		if !slices.Contains(p.inventory, recorded) {
			continue
		}
		object.entry.RanOnce = id
		if strings.HasSuffix(run, failedSuffix) {
			object.entry.RanOnce += failedSuffix
			p.notReady = append(p.notReady,
				object.entry.String()+": it failed and has expired: change it to run it again")
		}
		return true
	}
	return false
}
