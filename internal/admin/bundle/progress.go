package bundle

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/containerd/containerd/v2/core/remotes"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/term"

	"knarr/internal/host"
)

const (
	barWidth     = 20
	drawInterval = 100 * time.Millisecond
	clearLine    = "\r\x1b[K"
)

// Progress prints a line for each image, and on a terminal a bar while it is pulled.
type Progress struct {
	out *os.File

	mu          sync.Mutex
	label       string
	done, total int64
	drawn       time.Time
}

// NewProgress returns one that writes to out.
func NewProgress(out *os.File) *Progress { return &Progress{out: out} }

func (p *Progress) begin(image string, number, count int) {
	p.mu.Lock()
	p.label, p.done, p.total, p.drawn = fmt.Sprintf("%d/%d %s", number, count, image), 0, 0, time.Time{}
	p.mu.Unlock()
	p.add(0, 0)
}

func (p *Progress) add(done, total int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.done, p.total = p.done+done, p.total+total
	if time.Since(p.drawn) < drawInterval {
		return
	}
	p.drawn = time.Now()
	if width, _, err := term.GetSize(int(p.out.Fd())); err == nil {
		filled := int(min(barWidth, barWidth*p.done/max(p.total, 1)))
		line := fmt.Sprintf("[%-*s] %s of %s  %s", barWidth, strings.Repeat("#", filled),
			host.FormatSize(p.done), host.FormatSize(p.total), p.label)
		// A line that wraps cannot be redrawn.
		fmt.Fprintf(p.out, "%s%.*s", clearLine, max(width-1, 40), line)
	}
}

func (p *Progress) end(err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if term.IsTerminal(int(p.out.Fd())) {
		fmt.Fprint(p.out, clearLine)
	}
	outcome := host.FormatSize(p.done)
	if err != nil {
		outcome = "failed"
	}
	fmt.Fprintf(p.out, "%s: %s\n", p.label, outcome)
}

type countingFetcher struct {
	remotes.Fetcher
	progress *Progress
}

func (f countingFetcher) Fetch(ctx context.Context, blob ocispec.Descriptor) (io.ReadCloser, error) {
	body, err := f.Fetcher.Fetch(ctx, blob)
	if err != nil {
		return nil, err
	}
	f.progress.add(0, blob.Size)
	return countingReader{body, f.progress}, nil
}

type countingReader struct {
	io.ReadCloser
	progress *Progress
}

func (r countingReader) Read(buffer []byte) (int, error) {
	n, err := r.ReadCloser.Read(buffer)
	r.progress.add(int64(n), 0)
	return n, err
}
