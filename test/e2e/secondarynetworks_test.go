//go:build e2e

package e2e

import "testing"

func testSecondaryNetworks(t *testing.T, c *featured) {}

func testSecondaryNetworksOff(t *testing.T, c *featured) {}
