package routes

import (
	"net/http"
	"os"
	"strings"
	"syscall"

	"knarr/internal/protocol/join"
)

// static serves the regular files below dir: a Helm job fetches charts from
// there. Neither .. nor a symbolic link leads out of dir.
func static(dir string) http.HandlerFunc {
	return func(w http.ResponseWriter, request *http.Request) {
		if request.Method != http.MethodGet && request.Method != http.MethodHead {
			w.Header().Set("Allow", "GET, HEAD")
			http.Error(w, "static files are read-only", http.StatusMethodNotAllowed)
			return
		}
		file, err := openBelow(dir, strings.TrimPrefix(request.URL.Path, join.StaticPath))
		if err != nil {
			http.NotFound(w, request)
			return
		}
		defer file.Close()
		info, err := file.Stat()
		if err != nil || !info.Mode().IsRegular() {
			http.NotFound(w, request)
			return
		}
		http.ServeContent(w, request, info.Name(), info.ModTime(), file)
	}
}

func openBelow(dir, name string) (*os.File, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	// Opening a named pipe would otherwise block.
	return root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
}
