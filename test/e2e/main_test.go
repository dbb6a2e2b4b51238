//go:build e2e

// Package e2e tests the real binary on lab hosts. It needs root.
package e2e

import (
	"testing"

	"knarr/test/lab"
)

func TestMain(m *testing.M) {
	lab.Init()
	m.Run()
}
