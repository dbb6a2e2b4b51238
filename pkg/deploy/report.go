package deploy

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"knarr/internal/addon/live"
	k3sv1 "knarr/pkg/apis/k3s/v1"
)

const (
	// The API's refusals can quote whole objects.
	maxMessageRunes = 1000
	maxListed       = 3
)

// report saves the outcome of a pass over a wanted file, and announces changes.
func (p *pass) report(ctx context.Context) error {
	// A failure matters more than a wait.
	if i := slices.IndexFunc(p.faults, func(f *fault) bool { return !f.reason.isWaiting() }); i > 0 {
		p.faults[0], p.faults[i] = p.faults[i], p.faults[0]
	}
	updated := p.addon.DeepCopy()
	status := &updated.Status
	status.Objects, status.Error = p.inventory, nil
	p.recordServer(status)
	p.describeAdaptation(status)
	meta.RemoveStatusCondition(&status.Conditions, k3sv1.ConditionOrphaned)
	if len(p.drifted) > 0 {
		setCondition(status, k3sv1.ConditionDrifted, metav1.ConditionTrue, "Edited", summary(p.drifted, maxListed))
	} else {
		setCondition(status, k3sv1.ConditionDrifted, metav1.ConditionFalse, "AsDeclared", "")
	}
	if p.file != nil {
		updated.Spec.Source = p.file.Path
	}
	if len(p.faults) > 0 {
		p.describeFaults(status)
	} else {
		updated.Spec.Checksum = p.active.File.Checksum
		// Servers that have gone need no mention while the file has a holder.
		status.Servers = slices.DeleteFunc(status.Servers, func(entry k3sv1.ServerContent) bool {
			return p.roster != nil && (entry.Name == "" || p.isGone(ctx, entry.Name))
		})
		metav1.SetMetaDataAnnotation(&updated.ObjectMeta, live.KindsAnnotation, kindsOf(p.inventory))
		p.describeRollout(status)
	}

	before := p.addon
	if err := p.save(ctx, updated); err != nil {
		return err
	}
	blocked := slices.ContainsFunc(p.faults, func(f *fault) bool {
		return f.reason.isWaiting() || f.reason == reasonConflict || f.reason == reasonCycle
	})
	ready := meta.IsStatusConditionTrue(status.Conditions, k3sv1.ConditionReady)
	p.tracker.publish(p.name, p.file, outcome{ready: ready, failed: status.Error != nil}, blocked)
	p.announce(before)
	return nil
}

func (p *pass) describeFaults(status *k3sv1.AddonStatus) {
	first := p.faults[0]
	var messages []string
	for _, fault := range p.faults {
		messages = append(messages, fault.Error())
	}
	status.State, status.Message = k3sv1.StateWaiting, summary(messages, 1)
	if !first.reason.isWaiting() {
		status.State, status.Error = k3sv1.StateFailed, fileError(first)
	}
	setCondition(status, k3sv1.ConditionApplied, metav1.ConditionFalse, string(first.reason),
		summary(messages, maxListed))
	setCondition(status, k3sv1.ConditionReady, metav1.ConditionFalse, "NotApplied", status.Message)
}

func fileError(f *fault) *k3sv1.FileError {
	at := f.position
	return &k3sv1.FileError{File: at.File, Document: at.Document, Line: at.Line, Message: clip(f.message)}
}

func (p *pass) describeRollout(status *k3sv1.AddonStatus) {
	setCondition(status, k3sv1.ConditionApplied, metav1.ConditionTrue, "Applied", "")
	for _, object := range p.objects {
		if object.chartFailed && object.trouble != nil {
			failure := objectFault(object.declared, errors.New(object.trouble.notReady))
			status.State, status.Message, status.Error = k3sv1.StateFailed, clip(failure.Error()), fileError(failure)
			setCondition(status, k3sv1.ConditionReady, metav1.ConditionFalse, "ChartFailed", status.Message)
			return
		}
	}
	if len(p.notReady) > 0 {
		status.State, status.Message = k3sv1.StateProgressing, summary(p.notReady, 1)
		setCondition(status, k3sv1.ConditionReady, metav1.ConditionFalse, "Progressing", summary(p.notReady, maxListed))
		return
	}
	setCondition(status, k3sv1.ConditionReady, metav1.ConditionTrue, "RolledOut", "")
	if p.active.File.LeftOut != "" {
		p.notes = append(p.notes, p.active.File.LeftOut)
	}
	status.State, status.Message = k3sv1.StateReady, summary(slices.Concat(p.drifted, p.notes), maxListed)
	if len(p.drifted) > 0 {
		status.State = k3sv1.StateDrifted
	}
}

// save writes whichever parts of the Addon have changed.
func (p *pass) save(ctx context.Context, updated *k3sv1.Addon) error {
	if updated.Spec != p.addon.Spec || !maps.Equal(updated.Annotations, p.addon.Annotations) {
		saved, err := p.addons.Update(ctx, updated, metav1.UpdateOptions{})
		if err != nil {
			return err
		}
		updated.ObjectMeta, p.version = saved.ObjectMeta, saved.ResourceVersion
	}
	for i := range updated.Status.Conditions {
		updated.Status.Conditions[i].ObservedGeneration = updated.Generation
	}
	if !sameStatus(updated.Status, p.addon.Status) {
		saved, err := p.addons.UpdateStatus(ctx, updated, metav1.UpdateOptions{})
		if err != nil {
			return err
		}
		p.version = saved.ResourceVersion
	}
	p.addon = updated
	return nil
}

// sameStatus compares the objects, of which there may be thousands, without reflection.
func sameStatus(a, b k3sv1.AddonStatus) bool {
	sameObjects := slices.Equal(a.Objects, b.Objects)
	a.Objects, b.Objects = nil, nil
	return sameObjects && equality.Semantic.DeepEqual(a, b)
}

func (p *pass) announce(before *k3sv1.Addon) {
	switch now := p.addon; {
	// A failed chart is left out, since Helm may quote secret values.
	case len(p.faults) > 0 && now.Status.Error != nil && now.Status.Message != before.Status.Message:
		p.log.Error(now.Status.Message)
		p.events.Event(now, corev1.EventTypeWarning, p.faults[0].reason.event(), now.Status.Message)
	case now.Spec.Checksum != before.Spec.Checksum:
		p.log.Debug("applied " + now.Spec.Source)
		p.events.Eventf(now, corev1.EventTypeNormal, "AppliedManifest", "Applied manifest at %q", now.Spec.Source)
	case len(p.faults) == 0 && now.Status.Adaptation.Checksum != before.Status.Adaptation.Checksum:
		p.events.Eventf(now, corev1.EventTypeNormal, "AppliedManifest", "Applied manifest at %q with the AddonConfigs [%s]",
			now.Spec.Source, now.Status.Adaptation.Configs)
	}
}

func setCondition(status *k3sv1.AddonStatus, kind string, value metav1.ConditionStatus, why, message string) {
	condition := metav1.Condition{Type: kind, Status: value, Reason: why, Message: message}
	meta.SetStatusCondition(&status.Conditions, condition)
}

func kindsOf(objects []k3sv1.ManagedObject) string {
	kinds := map[string]bool{}
	for _, object := range objects {
		kinds[schema.FromAPIVersionAndKind(object.APIVersion, object.Kind).String()] = true
	}
	return strings.Join(slices.Sorted(maps.Keys(kinds)), ";")
}

// summary joins the first few messages and counts the rest.
func summary(messages []string, most int) string {
	var shown []string
	for _, message := range messages[:min(most, len(messages))] {
		shown = append(shown, clip(message))
	}
	if more := len(messages) - len(shown); more > 0 {
		shown = append(shown, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(shown, "; ")
}

// clip drops the middle of a long message, since the cause comes at its end.
func clip(message string) string {
	runes := []rune(message)
	if len(runes) <= maxMessageRunes {
		return message
	}
	return string(runes[:maxMessageRunes/2]) + " ... " + string(runes[len(runes)-maxMessageRunes/2:])
}
