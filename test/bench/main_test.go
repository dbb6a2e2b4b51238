//go:build bench

// Package bench measures knarr beside stock Kubernetes on lab hosts, and writes
// its figures into docs/performance.md. Run it with `make bench`.
package bench

import (
	"testing"

	"knarr/test/lab"
)

func TestMain(m *testing.M) {
	lab.Init()
	m.Run()
}
