package addon

import (
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"knarr/internal/addon/adapt"
	"knarr/internal/addon/live"
	"knarr/internal/addon/source"
	k3sv1 "knarr/pkg/apis/k3s/v1"
)

// lagCheck finds a status that is older than an AddonConfig, ConfigMap or Secret that decides it.
type lagCheck struct {
	session
	// backlog is nil for a user who may read only Addons.
	backlog *adapt.Backlog
}

func (s session) newLagCheck(listing source.Listing, addons map[string]*k3sv1.Addon) (lagCheck, error) {
	configs, err := adapt.Load(s.Context.Context, s.cluster)
	if apierrors.IsForbidden(err) {
		return lagCheck{}, nil
	}
	isApplied := func(name string, file *source.File) bool {
		return addons[name] != nil && addons[name].Spec.Checksum == file.Checksum
	}
	declared := declarationsIn(s.placeAll(wanted(listing, addons)))
	return lagCheck{s, &adapt.Backlog{Configs: configs, Declared: declared, IsApplied: isApplied}}, err
}

// of says what an Addon's status does not take into account yet, or returns "".
func (c lagCheck) of(addon *k3sv1.Addon) string {
	if c.backlog == nil {
		return ""
	}
	subject := adapt.NewSubject(addon.Name, c.root, addon.Spec.Source)
	if err := c.backlog.Await(subject); err != nil {
		return err.Error()
	}
	settings, lost := c.backlog.Configs.For(subject)
	if lost != nil {
		return lost.Error()
	}
	inputs := addon.Status.Adaptation.Inputs
	count := min(len(settings.Configs), len(inputs))
	if addon.Status.Adaptation.Configs != settings.Names() || !slices.Equal(inputs[:count], settings.Configs) {
		return "the server has not seen the latest AddonConfigs"
	}
	for _, input := range inputs[count:] {
		object, err := c.cluster.Read(c.Context.Context, live.Account{}, input.ObjectReference)
		version := ""
		if object != nil {
			version = object.GetResourceVersion()
		}
		switch {
		case apierrors.IsForbidden(err):
		case err != nil:
			return err.Error()
		case version != input.ResourceVersion:
			return "the server has not seen the latest " + input.String()
		}
	}
	return ""
}
