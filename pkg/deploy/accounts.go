package deploy

import (
	"cmp"
	"slices"

	"knarr/internal/addon/adapt"
	"knarr/internal/addon/live"
	"knarr/internal/addon/source"
	k3sv1 "knarr/pkg/apis/k3s/v1"
)

// chooseAccount sets the rights for the pass's changes. Content that
// stays active while the next is held keeps its limit.
func (p *pass) chooseAccount() (err error) {
	p.account = p.settings.Account
	switch {
	case p.active == nil:
	case p.lostConfig != nil:
		// The AddonConfigs that remain may name an account with more rights.
		p.account = cmp.Or(p.active.Account, p.account)
	default:
		p.account = cmp.Or(p.account, p.active.Account)
	}
	p.cluster, err = p.deployer.cluster.As(p.account)
	return err
}

// clusterFor returns the cluster with the rights to write an object.
func (p *pass) clusterFor(declared *source.Object) (*live.Cluster, error) {
	if !adapt.IsConfig(declared.Kind) {
		return p.cluster, nil
	}
	settings, lost := p.configs.NotFrom(p.name).For(p.subject)
	if lost != nil {
		return nil, faultf(reasonWaitingForConfig, "%v", lost)
	}
	return p.deployer.cluster.As(settings.Account)
}

// heirsOf returns the Addons for which an object that this one no longer declares is kept.
func (p *pass) heirsOf(key k3sv1.ObjectKey) []string {
	return slices.DeleteFunc(p.tracker.othersDeclaring(key, p.name), p.hasOtherAccount)
}

// hasOtherAccount reports whether an Addon is limited, and not as this one is. What it declares must
// hold up nothing here, or a team could keep a RoleBinding that it is to lose, or block another's Namespace.
func (p *pass) hasOtherAccount(addon string) bool {
	other := p.tracker.settingsOf(addon, p.configs).Account
	return other.Name != "" && other != p.account
}

// settingsOf returns what the AddonConfigs say about an Addon.
func (t *tracker) settingsOf(addon string, configs adapt.Configs) adapt.Settings {
	settings, _ := configs.For(adapt.NewSubject(addon, t.root, t.pathOf(addon)))
	return settings
}

// unlimitedDeclaring returns the Addons that declare an object, but for those that are limited to an account.
func (d *deployer) unlimitedDeclaring(key k3sv1.ObjectKey) []string {
	configs := d.configWatch.all()
	return slices.DeleteFunc(d.tracker.othersDeclaring(key, ""), func(addon string) bool {
		return d.tracker.settingsOf(addon, configs).Account.Name != ""
	})
}
