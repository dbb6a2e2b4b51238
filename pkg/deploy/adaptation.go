package deploy

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"knarr/internal/addon/adapt"
	"knarr/internal/addon/source"
	k3sv1 "knarr/pkg/apis/k3s/v1"
)

// partlyApplied takes the place of an adaptation's checksum while the objects are between two.
const partlyApplied = "partly applied"

// adaptation is a file as it was last adapted, with what it was made from.
type adaptation struct {
	adapt.Result
	from    *source.File
	configs []k3sv1.Input
}

// configView is what the AddonConfigs say about one Addon.
type configView struct {
	configs  adapt.Configs
	subject  adapt.Subject
	settings adapt.Settings
	// lostConfig says that one that covered the Addon has been deleted.
	lostConfig error
}

func (p *pass) viewConfigs(lastPath string) {
	if p.file != nil {
		lastPath = p.file.Path
	}
	p.configs, p.subject = p.configWatch.all(), adapt.NewSubject(p.name, p.tracker.root, lastPath)
	p.settings, p.lostConfig = p.configs.For(p.subject)
}

// adaptFile makes no request unless the file or something that it depends on has changed.
func (p *pass) adaptFile(ctx context.Context) (*adapt.Result, error) {
	err := p.lostConfig
	last := p.adapted
	isCurrent := last != nil && last.from == p.file && slices.Equal(last.configs, p.settings.Configs) &&
		p.inputWatches.areCurrent(last.Inputs)
	if err == nil && !isCurrent {
		site := adapt.Site{Cluster: p.deployer.cluster, Root: p.tracker.root, NoProxy: p.noProxy}
		last = &adaptation{from: p.file, configs: p.settings.Configs}
		last.Result, err = site.Adapt(ctx, p.settings, p.file)
	}
	if last != nil {
		p.inputs = append(p.inputs, last.Inputs...)
	}
	if err != nil {
		p.adapted = nil
		p.tracker.noteAdapted(p.name, p.file, nil)
		return nil, err
	}
	p.adapted = last
	p.tracker.noteAdapted(p.name, p.file, last.File)
	return &last.Result, nil
}

func (p *pass) backlog() adapt.Backlog {
	isApplied := func(name string, file *source.File) bool {
		addon := p.watches.addon(name)
		return addon != nil && addon.Spec.Checksum == file.Checksum
	}
	return adapt.Backlog{Configs: p.configs, Declared: p.tracker.declaredConfigs(), IsApplied: isApplied}
}

// applyOwnConfigs applies the file's AddonConfigs ahead of its other objects, which they may
// cover. It reports whether the rest can follow in this pass.
func (p *pass) applyOwnConfigs(ctx context.Context) bool {
	backlog := p.backlog()
	for _, declared := range backlog.Declared {
		if declared.File != p.file || declared.Object == nil || !backlog.IsPending(declared) {
			continue
		}
		err := cmp.Or(declared.Err, backlog.AwaitRights(p.subject))
		if err != nil {
			p.addConfigFault(err)
			return false
		}
		if !p.confirmConfigs(ctx) {
			return false
		}
		// Restoring a deleted one is up to the active content, which limits how often.
		isActive := func(object *managedObject) bool { return sameMeaning(object.declared, declared.Object) }
		if slices.ContainsFunc(p.objects, isActive) {
			continue
		}
		object := &managedObject{declared: declared.Object}
		p.syncObject(ctx, object)
		if object.owned && !slices.ContainsFunc(p.inventory, func(entry k3sv1.ManagedObject) bool {
			return entry.Key() == object.entry.Key()
		}) {
			p.inventory = append(slices.Clip(p.inventory), object.entry)
		}
	}
	return len(p.faults) == 0
}

func (p *pass) confirmConfigs(ctx context.Context) bool {
	err := p.configWatch.confirm(ctx, p.configs)
	if err != nil {
		p.addFileFault(reasonWaitingForConfig, p.file.Path, err.Error())
	}
	return err == nil
}

// mayActivate checks that new content is adapted by all that should adapt it, and leaves no data behind.
func (p *pass) mayActivate(ctx context.Context, content *adapt.Result) bool {
	err := p.backlog().Await(p.subject)
	if err == nil && (content.Checksum != "" || p.addon.Status.Adaptation.Checksum != "") {
		err = adapt.CheckMoves(ctx, p.cluster, p.name, p.inventory, content.File)
	}
	if err != nil {
		p.addConfigFault(err)
		return false
	}
	return p.confirmConfigs(ctx)
}

func (p *pass) addConfigFault(err error) {
	result := &fault{reason: reasonAdapt, position: source.Position{File: p.file.Path}, message: err.Error()}
	if known, ok := errors.AsType[*adapt.Error](err); ok {
		result.position, result.message = cmp.Or(known.Position, result.position), known.Message
		if known.Waits {
			result.reason = reasonWaitingForConfig
		}
	}
	p.faults = append(p.faults, result)
}

// describeAdaptation needs the pass's faults.
func (p *pass) describeAdaptation(status *k3sv1.AddonStatus) {
	checksum := status.Adaptation.Checksum
	switch {
	case p.active == nil:
	case len(p.faults) == 0:
		checksum = p.active.Checksum
	case checksum != p.active.Checksum:
		checksum = partlyApplied
	}
	inputs := slices.Clone(p.inputs)
	slices.SortFunc(inputs, func(a, b k3sv1.Input) int {
		return cmp.Or(cmp.Compare(a.String(), b.String()), cmp.Compare(a.ResourceVersion, b.ResourceVersion))
	})
	status.Adaptation = k3sv1.Adaptation{
		Configs: p.settings.Names(), ServiceAccount: p.settings.Account.String(), Checksum: checksum,
		Inputs: slices.Concat(p.settings.Configs, slices.Compact(inputs)),
	}
}

// redact removes the values of Secrets from what the cluster says about an object.
func (p *pass) redact(object *managedObject, message string) string {
	if p.active == nil {
		return message
	}
	return adapt.Redact(message, p.active.Secrets, object.liveSecrets)
}
