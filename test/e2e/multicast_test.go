//go:build e2e

package e2e

import "testing"

func testMulticast(t *testing.T, c *featured) {}

func testMulticastOff(t *testing.T, c *featured) {}
