//go:build e2e

package e2e

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
	corev1 "k8s.io/api/core/v1"

	"knarr/test/lab"
)

func compressed(t *testing.T, host *lab.Host, suffix, archive string) string {
	t.Helper()
	var out bytes.Buffer
	var writer io.WriteCloser
	switch suffix {
	case ".tar":
		return archive
	case ".tar.bz2", ".tbz":
		return host.RunCommand(lab.Command{Args: []string{"bzip2", "-1"}, Stdin: archive}).Stdout
	case ".tar.gz", ".tgz":
		writer = gzip.NewWriter(&out)
	case ".tar.lz4":
		writer = lz4.NewWriter(&out)
	default:
		writer, _ = zstd.NewWriter(&out)
	}
	_, err := io.WriteString(writer, archive)
	if err := errors.Join(err, writer.Close()); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func awaitPinned(t *testing.T, host *lab.Host, image, pinned string) {
	t.Helper()
	awaitOutput(t, host.TryRun, []string{"knarr", "crictl", "inspecti", image}, `"pinned": `+pinned)
}

func testImageArchives(t *testing.T, s defaultServer) {
	s.host.WriteFile(lab.ImagesDir+"/broken.tar", "not an archive")
	suffixes := []string{".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tbz", ".tar.lz4", ".tar.zst", ".tzst"}
	imageFor := func(suffix string) string { return "example.test/format" + suffix + ":1" }
	for _, suffix := range suffixes {
		s.host.WriteFile(lab.ImagesDir+"/format"+suffix,
			compressed(t, s.host, suffix, lab.ImageArchive(t, imageFor(suffix))))
	}
	for _, suffix := range suffixes {
		awaitPinned(t, s.host, imageFor(suffix), "true")
	}
	assertContains(t, s.process.WaitForLog("cannot import "+lab.ImagesDir+"/broken.tar"), "docker save")

	pod := s.host.RunPod("imported", func(pod *corev1.Pod) { pod.Spec.Containers[0].Image = imageFor(".tar.lz4") })
	assertEqual(t, "image", strings.TrimSpace(pod.Exec("cat", "/image-name")), imageFor(".tar.lz4"))

	// The third column is the digest.
	listed := strings.Fields(s.host.Run("knarr", "ctr", "images", "ls", "name=="+imageFor(".tgz")))
	byDigest := imageFor(".tgz") + "@" + listed[slices.Index(listed, imageFor(".tgz"))+2]
	pod = s.host.RunPod("by-digest", func(pod *corev1.Pod) { pod.Spec.Containers[0].Image = byDigest })
	assertEqual(t, "image by digest", strings.TrimSpace(pod.Exec("cat", "/image-name")), imageFor(".tgz"))

	s.host.Remove(lab.ImagesDir + "/format.tgz")
	awaitPinned(t, s.host, imageFor(".tgz"), "false")
}
