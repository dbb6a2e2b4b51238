//go:build e2e

package e2e

import "testing"

func testCompose(t *testing.T, d deployer) {}
