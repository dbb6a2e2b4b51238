// Pack turns the built programs into the payload that knarr embeds. It runs in
// the repository's root, and redoes only the files whose input has changed.
//
// Usage: pack PROGRAM_DIR PACKAGE...
//
// The packages are the shipped Go programs, whose licences it gathers.
package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"

	"knarr/internal/base/atomicfile"
	"knarr/internal/release"
)

const (
	stampDir   = "build/stamps"
	payloadDir = "internal/release/payload/files"
)

func main() {
	if err := run(os.Args[1], os.Args[2:]); err != nil {
		fmt.Fprintln(os.Stderr, "pack:", err)
		os.Exit(1)
	}
}

func run(programDir string, packages []string) error {
	out, err := newOutput(programDir)
	if err != nil {
		return err
	}
	var content release.Manifest
	content.Programs, err = packPrograms(out)
	if err != nil {
		return err
	}
	content.Images, err = packImages(out)
	if err != nil {
		return err
	}
	content.Supervisor.Name = "supervisor"
	content.Supervisor.SHA256, err = packProgram(out, content.Supervisor, content.Supervisor.File())
	if err != nil {
		return err
	}
	if _, err := packProgram(out, release.Program{Name: "crictl"}, release.CrictlFile); err != nil {
		return err
	}
	crds, err := gatewayCRDs()
	if err != nil {
		return err
	}
	if err := out.update(release.GatewayAPIFile, crds, compress); err != nil {
		return err
	}
	licenses, err := gatherLicenses(packages)
	if err != nil {
		return err
	}
	if err := out.update(release.LicensesFile, licenses, compress); err != nil {
		return err
	}
	encoded, err := json.Marshal(content)
	if err != nil {
		return err
	}
	if err := atomicfile.Write(filepath.Join(payloadDir, release.ManifestFile), encoded, 0o644); err != nil {
		return err
	}
	return out.removeStale("README", release.ManifestFile)
}
