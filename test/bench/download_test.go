//go:build bench

package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"testing"
)

const largestDownload = 100 * mebibyte

// BenchmarkDownload weighs the release's files.
func BenchmarkDownload(b *testing.B) {
	text := "| File | MiB |\n|---|---|\n"
	for _, format := range []string{"gz", "deb", "rpm"} {
		info, err := os.Stat(filepath.Join(os.Getenv("KNARR_TEST_DIST"), "knarr-"+runtime.GOARCH+"."+format))
		must(b, err)
		text += fmt.Sprintf("| `%s` | %.1f |\n", info.Name(), float64(info.Size())/mebibyte)
		if info.Size() > largestDownload {
			b.Errorf("%s is over %d MiB", info.Name(), largestDownload/mebibyte)
		}
	}
	publish(b, "download", text)
}
