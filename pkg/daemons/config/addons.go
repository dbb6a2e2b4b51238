package config

import "slices"

// The packaged add-ons that have a part in the server, by their names in Disables.
const (
	AddonLocalStorage = "local-storage"
	AddonServiceLB    = "servicelb"
	AddonTraefik      = "traefik"
)

// Disabled reports whether Disables names an add-on.
func (c *Control) Disabled(addon string) bool { return slices.Contains(c.Disables, addon) }

func (v validator) addons(c *Control) {
	for _, addon := range c.Enables {
		if c.Disabled(addon) {
			v.report(addon+" is both enabled and disabled: remove one", "enable", "disable")
		}
		if c.DisableHelmController {
			v.report(addon+" is a HelmChart, which needs the Helm controller: remove one", "enable", "disable-helm-controller")
		}
	}
	if c.DefaultLocalStoragePath != "" && c.Disabled(AddonLocalStorage) {
		v.report("default-local-storage-path has no use while local-storage is disabled: remove it", "default-local-storage-path", "disable")
	}
}
