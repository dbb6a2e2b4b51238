package routes

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"runtime"
	"sync"
	"time"

	"github.com/klauspost/compress/gzip"

	"knarr/internal/protocol/token"
	"knarr/internal/release"
)

const (
	// maxDownloads keeps compression from starving the API. Others wait their turn.
	maxDownloads = 2
	downloadTime = 30 * time.Minute
)

// ownBinary serves the running program as a release's files.
type ownBinary struct {
	sum   func() (string, error)
	slots chan struct{}
}

func newOwnBinary() ownBinary {
	return ownBinary{
		sync.OnceValues(func() (string, error) { return release.Sum(release.Self) }),
		make(chan struct{}, maxDownloads),
	}
}

func (b ownBinary) serve(w http.ResponseWriter, request *http.Request, _ role) {
	switch request.PathValue("file") {
	case release.Checksum:
		if sum, err := b.sum(); err != nil {
			unavailable(w, err)
		} else {
			text(fmt.Appendf(nil, "%s  knarr-%s\n", sum, runtime.GOARCH))(w, request)
		}
	case release.Archive:
		select {
		case b.slots <- struct{}{}:
			defer func() { <-b.slots }()
			sendCompressed(w)
		case <-request.Context().Done():
		}
	default:
		http.Error(w, "this server has only its own binary, for "+runtime.GOARCH, http.StatusNotFound)
	}
}

func sendCompressed(w http.ResponseWriter) {
	file, err := os.Open(release.Self)
	if err != nil {
		unavailable(w, err)
		return
	}
	defer file.Close()
	// Without a deadline, a stalled client would keep its slot.
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(downloadTime))
	w.Header().Set("Content-Type", "application/gzip")
	compressor, _ := gzip.NewWriterLevel(w, gzip.BestSpeed) // the level is valid
	if _, err := io.Copy(compressor, file); err == nil {
		_ = compressor.Close() // the client checks what it got
	}
}

// withWholeToken spares the installer from taking a K10 token apart.
func withWholeToken(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, request *http.Request) {
		_, given, _ := request.BasicAuth()
		if parsed, err := token.Parse(given); err == nil {
			request.SetBasicAuth(parsed.User, parsed.Secret)
		}
		next(w, request)
	}
}
