//go:build e2e

package e2e

import (
	"testing"

	"knarr/test/lab"
)

func flowArguments(collector *lab.Host) []string { return []string{"--flows"} }

func testFlows(t *testing.T, c *featured) {}

func testFlowsOff(t *testing.T, c *featured) {}
