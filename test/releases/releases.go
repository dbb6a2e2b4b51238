// Package releases gives tests the release under test, and other versions of it.
package releases

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"regexp"

	"knarr/test/lab"
)

// Dist is the directory that scripts/release.sh has written.
func Dist(t lab.T) string {
	t.Helper()
	dist := os.Getenv("KNARR_TEST_DIST")
	if dist == "" {
		t.Fatalf("no release to test: use make, or set KNARR_TEST_DIST to what `make release` writes")
	}
	return dist
}

// Next returns the binary under test with the next release number, and that version.
func Next(t lab.T) (binary []byte, version string) {
	t.Helper()
	return renumbered(t, +1)
}

// Previous is Next with the release number before.
func Previous(t lab.T) (binary []byte, version string) {
	t.Helper()
	return renumbered(t, -1)
}

func renumbered(t lab.T, step rune) (binary []byte, version string) {
	t.Helper()
	path := os.Getenv("KNARR_TEST_BINARY")
	binary, readErr := os.ReadFile(path)
	said, err := exec.Command(path, "--version").Output()
	if err := errors.Join(readErr, err); err != nil {
		t.Fatalf("read the binary under test: %v", err)
	}
	// The new number must be as long as the old one, and the tests keep 9 for a broken release.
	own := regexp.MustCompile(`v[\d.]+\+knarr[1-7]\b`).Find(said)
	if own == nil {
		t.Fatalf("the release number is not from 1 to 7: %s", said)
	}
	version = string(own[:len(own)-1]) + string(rune(own[len(own)-1])+step)
	return bytes.ReplaceAll(binary, own, []byte(version)), version
}

// Broken is a program that passes for this version of knarr until it is to serve,
// and then runs a shell command.
func Broken(version, instead string) string {
	return "#!/bin/sh\ncase $1 in\n--version) echo 'knarr version " + version + "' ;;\n" +
		"config) ;;\n*) " + instead + " ;;\nesac\n"
}
