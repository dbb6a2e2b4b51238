//go:build e2e

package e2e

import (
	"testing"

	"knarr/test/lab"
)

// TestAdaptedAddons has a server of its own, since a default AddonConfig reaches every Addon.
func TestAdaptedAddons(t *testing.T) {
	t.Parallel()
	host := lab.New(t).Host("server")
	host.StartServer().WaitReady()
	runAll(t, deployerOn(host), []subtest[deployer]{
		{"compose", testCompose},
		{"config", testAddonConfig},
	}...)
}
