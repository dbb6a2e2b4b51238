package deploy

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"knarr/internal/addon/adapt"
	"knarr/internal/addon/health"
	"knarr/internal/addon/live"
	"knarr/internal/addon/source"
	k3sv1 "knarr/pkg/apis/k3s/v1"
)

// manyObjects take long enough to apply that the old status must not stand meanwhile.
const manyObjects = 20

// chooseContent makes the file's content the active one, or notes why not.
func (p *pass) chooseContent(ctx context.Context) error {
	file := p.file
	switch {
	case file.Writing:
		p.addFileFault(reasonWaitingForWriter, file.Path, "a program has it open for writing")
		return nil
	case file.Err != nil:
		p.faults = append(p.faults, fileFault(file.Path, file.Err))
		return nil
	case !p.applyOwnConfigs(ctx):
		return nil
	}
	content, err := p.adaptFile(ctx)
	if err != nil {
		// An AddonConfig that is on its way may be the cure.
		p.addConfigFault(cmp.Or(p.backlog().Await(p.subject), err))
		return nil
	}
	if p.active != nil && p.active.File.Checksum == file.Checksum && p.active.Checksum == content.Checksum {
		return nil
	}

	// After a restart, content that was applied whole is only watched, so that
	// edits to its objects show as drift and are not overwritten.
	if p.active == nil && p.wasApplied(content) {
		return p.activate(content, true)
	}
	if unmet := p.tracker.unmetDependency(p.name, content.File); unmet != nil {
		p.faults = append(p.faults, unmet)
		return nil
	}
	if !p.mayStartProject(ctx, content.File) || !p.mayActivate(ctx, content) {
		return nil
	}
	if err := p.activate(content, false); err != nil {
		return err
	}
	p.events.Eventf(p.addon, corev1.EventTypeNormal, "ApplyingManifest", "Applying manifest at %q", file.Path)
	changed := 0
	for _, object := range p.objects {
		if object.settledAt == "" {
			changed++
		}
	}
	if changed < manyObjects {
		return nil
	}
	p.addFileFault(reasonWaitingForApply, file.Path, "it is being applied")
	defer func() { p.faults = nil }()
	return p.report(ctx)
}

// wasApplied reports whether the Addon records the file's content as applied whole.
func (p *pass) wasApplied(content *adapt.Result) bool {
	status := p.addon.Status
	switch {
	case p.addon.Spec.Checksum != p.file.Checksum || status.Adaptation.Checksum != content.Checksum:
		return false
	case p.roster != nil:
		return meta.IsStatusConditionTrue(status.Conditions, k3sv1.ConditionApplied)
	}
	return slices.Contains(status.Servers, k3sv1.ServerContent{Name: p.server, Checksum: p.file.Checksum})
}

func (p *pass) activate(content *adapt.Result, applied bool) error {
	earlier := make(map[k3sv1.ObjectKey]*managedObject, len(p.objects))
	for _, object := range p.objects {
		earlier[object.declared.Key()] = object
	}
	sameRights := p.active != nil && p.active.Account == content.Account
	p.active, p.objects, p.unsettledSince = content, nil, time.Time{}
	for i := range content.File.Objects {
		object := &managedObject{declared: &content.File.Objects[i], applied: applied}
		object.concealed = content.Concealed[object.declared.Key()]
		if old := earlier[object.declared.Key()]; old != nil && sameMeaning(old.declared, object.declared) {
			object.entry, object.owned, object.expiresAfter = old.entry, old.owned, old.expiresAfter
			object.restarts.stamp = old.restarts.stamp
			if old.drift == "" && old.settledAt != "" && sameRights && bytes.Equal(old.concealed, object.concealed) {
				// If nobody has touched it since, it needs no request.
				object.settledAt, object.trouble = old.settledAt, old.trouble
			}
		}
		p.objects = append(p.objects, object)
	}
	slices.SortStableFunc(p.objects, func(a, b *managedObject) int {
		return cmp.Compare(rank(a.declared), rank(b.declared))
	})
	return p.chooseAccount()
}

func sameMeaning(a, b *source.Object) bool {
	return bytes.Equal(a.JSON, b.JSON) || bytes.Equal(live.Canonical(a.JSON), live.Canonical(b.JSON))
}

// rank puts what others need first, and last what could get in their way.
func rank(object *source.Object) int {
	switch object.Kind.GroupKind().String() {
	case "Namespace":
		return 0
	case "CustomResourceDefinition.apiextensions.k8s.io":
		return 1
	case "ServiceAccount", "Secret", "ConfigMap", "PriorityClass.scheduling.k8s.io", health.HelmChartConfig:
		return 2
	case "MutatingWebhookConfiguration.admissionregistration.k8s.io",
		"ValidatingWebhookConfiguration.admissionregistration.k8s.io", "APIService.apiregistration.k8s.io":
		return 4
	}
	return 3
}
