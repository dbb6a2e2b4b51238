//go:build e2e

package e2e

import "testing"

func testNodePortLocal(t *testing.T, c *featured) {}

func testNodePortLocalOff(t *testing.T, c *featured) {}
