// Package release names the files of a release and of its payload, and identifies binaries.
package release

import (
	"crypto/sha256"
	_ "embed" // for the install script
	"fmt"
	"io"
	"os"
	"runtime"
)

// The files of a release for this architecture.
const (
	Archive = "knarr-" + runtime.GOARCH + ".gz"
	// Checksum holds the SHA-256 of the binary in the archive.
	Checksum = "knarr-" + runtime.GOARCH + ".sha256"
)

// InstallScript is install.sh, with no download address in it.
//
//go:embed install.sh
var InstallScript string

// Self is this program, even after its file has been replaced.
const Self = "/proc/self/exe"

// Sum returns a file's SHA-256, in hex.
func Sum(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	sum := sha256.New()
	_, err = io.Copy(sum, file)
	return fmt.Sprintf("%x", sum.Sum(nil)), err
}

// Same reports whether two files exist and are equal.
func Same(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	if errA != nil || errB != nil || infoA.Size() != infoB.Size() {
		return false
	}
	if os.SameFile(infoA, infoB) {
		return true
	}
	sumA, errA := Sum(a)
	sumB, errB := Sum(b)
	return errA == nil && errB == nil && sumA == sumB
}
