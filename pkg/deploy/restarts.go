package deploy

import (
	"cmp"
	"context"

	"knarr/internal/addon/adapt"
	"knarr/internal/addon/live"
	k3sv1 "knarr/pkg/apis/k3s/v1"
)

// A workload that restarts on change is stamped when its turn comes, and not with the rest of the file's
// adaptation. By then the file's own ConfigMaps have been applied, so that an edit to both rolls it once.

// restartState is what is known of the ConfigMaps and Secrets of such a workload.
type restartState struct {
	stamp  string
	inputs []k3sv1.Input
	// isRead says that stamp is from this content, and isNew that the workload may lack it.
	isRead, isNew bool
}

func (p *pass) refreshStamp(ctx context.Context, object *managedObject) error {
	if !adapt.WantsRestarts(object.declared) {
		return nil
	}
	state := &object.restarts
	var err error
	if !state.isRead || !p.inputWatches.areCurrent(state.inputs) {
		var stamp string
		stamp, state.inputs, err = adapt.Stamp(ctx, p.cluster, p.account, object.declared)
		state.isRead = err == nil
		if err == nil && stamp != state.stamp {
			state.stamp, state.isNew = stamp, true
			object.settledAt, object.trouble = "", nil
		}
	}
	p.inputs = append(p.inputs, state.inputs...)
	return err
}

// stamped returns content of the object as it is to be applied over current.
func (o *managedObject) stamped(content []byte, current *live.Object) []byte {
	if content == nil || !adapt.WantsRestarts(o.declared) {
		return content
	}
	return adapt.Stamped(content, cmp.Or(o.restarts.stamp, adapt.StampOf(current)))
}

func (o *managedObject) needsRestart(current *live.Object) bool {
	state := o.restarts
	return state.isNew && state.stamp != "" && current != nil && adapt.StampOf(current) != state.stamp
}
