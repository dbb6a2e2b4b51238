package vm

import (
	"cmp"
	"flag"
	"os"
	"strings"
)

const (
	knarrPath    = "/usr/local/bin/knarr"
	insideMarker = "KNARR_TEST_INSIDE_VM"
)

// CopyKnarr puts the binary that KNARR_TEST_BINARY names on the machine's PATH.
func (m *Machine) CopyKnarr() {
	m.t.Helper()
	m.CopyIn(os.Getenv("KNARR_TEST_BINARY"), knarrPath)
}

// Inside reports whether Rerun started this process.
func Inside() bool { return os.Getenv(insideMarker) != "" }

// Rerun runs the calling top-level test again inside the machine, where it can
// make lab hosts on the machine's kernel. It passes on the output and the verdict.
func (m *Machine) Rerun() {
	m.t.Helper()
	pattern := "^" + m.t.Name() + "$"
	if _, subtests, narrowed := strings.Cut(flag.Lookup("test.run").Value.String(), "/"); narrowed {
		pattern += "/" + subtests
	}
	log := m.t.Output()
	_, err := m.stream(log, log, []string{
		"env", insideMarker + "=1", "KNARR_TEST_BINARY=" + knarrPath,
		"KNARR_TEST_PATIENCE=" + cmp.Or(os.Getenv("KNARR_TEST_PATIENCE"), "8m"),
		guestPath, "-test.v", "-test.run", pattern,
	})
	m.must("run the test inside the machine", err)
}
