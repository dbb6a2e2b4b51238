//go:build e2e

package e2e

import "testing"

func testAddonConfig(t *testing.T, d deployer) {}
