//go:build conformance

// Package conformance runs Kubernetes' own e2e suite against a server and an agent.
package conformance

import (
	"os"
	"path/filepath"
	"testing"

	"knarr/test/lab"
)

func TestMain(m *testing.M) {
	lab.Init()
	m.Run()
}

// built is a path in the directory that scripts/upstream-tests.sh has filled.
func built(t *testing.T, path string) string {
	dir := os.Getenv("KNARR_TEST_UPSTREAM")
	if dir == "" {
		t.Fatal("KNARR_TEST_UPSTREAM is not set: use `make conformance`")
	}
	return filepath.Join(dir, path)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
