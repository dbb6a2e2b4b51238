package routes

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"knarr/internal/protocol/join"
)

func TestStaticServesOnlyFilesInItsDirectory(t *testing.T) {
	server := t.TempDir()
	dir := filepath.Join(server, "static")
	err := errors.Join(
		os.MkdirAll(filepath.Join(dir, "charts"), 0o700),
		os.WriteFile(filepath.Join(dir, "charts", "web.tgz"), []byte("chart"), 0o600),
		os.WriteFile(filepath.Join(server, "private"), []byte("private"), 0o600),
		os.Symlink("charts/web.tgz", filepath.Join(dir, "inside")),
		os.Symlink("../private", filepath.Join(dir, "outside")),
		syscall.Mkfifo(filepath.Join(dir, "pipe"), 0o600))
	if err != nil {
		t.Fatal(err)
	}
	for _, test := range []struct {
		method, path string
		want         int
	}{
		{"GET", "charts/web.tgz", http.StatusOK},
		{"GET", "inside", http.StatusOK},
		{"PUT", "charts/web.tgz", http.StatusMethodNotAllowed},
		{"GET", "", http.StatusNotFound},
		{"GET", "charts/", http.StatusNotFound},
		{"GET", "../private", http.StatusNotFound},
		{"GET", "%2e%2e/private", http.StatusNotFound},
		{"GET", server + "/private", http.StatusNotFound},
		{"GET", "outside", http.StatusNotFound},
		{"GET", "pipe", http.StatusNotFound},
	} {
		response := httptest.NewRecorder()
		static(dir)(response, httptest.NewRequest(test.method, join.StaticPath+test.path, nil))
		if response.Code != test.want || (test.want == http.StatusOK) != (response.Body.String() == "chart") {
			t.Errorf("%s %q: got %d %q, want %d", test.method, test.path, response.Code, response.Body, test.want)
		}
	}
}
