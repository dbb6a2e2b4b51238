package upgrade

import (
	"bufio"
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"knarr/internal/atomicfile"
	"knarr/internal/release"
	"knarr/internal/textfile"
)

const (
	maxBinarySize = 2 << 30
	downloadTime  = time.Hour
)

// Fetch puts a new binary into the data directory and returns its path. source is
// a file or URL of the binary, plain or compressed, or a release's folder. Unless
// wantedSum is given, the checksum comes from beside it; a local file may have none.
func (s Installation) Fetch(ctx context.Context, source, wantedSum string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, downloadTime)
	defer cancel()
	remote := strings.HasPrefix(source, "http://") || strings.HasPrefix(source, "https://")
	info, err := os.Stat(source)
	if err == nil && info.IsDir() || remote && !strings.HasSuffix(source, ".gz") && (wantedSum == "" || strings.HasSuffix(source, "/")) {
		source = strings.TrimSuffix(source, "/") + "/" + release.Archive
	}
	if wantedSum == "" {
		if wantedSum, err = fetchSum(ctx, strings.TrimSuffix(source, ".gz")+".sha256"); err != nil && (remote || !errors.Is(err, fs.ErrNotExist)) {
			return "", fmt.Errorf("%w: give the binary's checksum with --sha256", err)
		}
	}
	body, err := open(ctx, source)
	if err != nil {
		return "", err
	}
	defer body.Close()
	content, err := decompress(body)
	if err != nil {
		return "", err
	}
	path, sum := filepath.Join(s.Config.Node.DataDir, "data", "next", "knarr"), sha256.New()
	if err := atomicfile.WriteFrom(path, io.TeeReader(http.MaxBytesReader(nil, io.NopCloser(content), maxBinarySize), sum), 0o755); err != nil {
		return path, fmt.Errorf("get the new binary, of at most 2 GiB: %w", err)
	}
	if got := fmt.Sprintf("%x", sum.Sum(nil)); !strings.EqualFold(got, cmp.Or(strings.TrimSpace(wantedSum), got)) {
		return path, fmt.Errorf("the new binary does not match its checksum: it has %s, not %s", got, wantedSum)
	}
	return path, nil
}

func decompress(body io.Reader) (io.Reader, error) {
	buffered := bufio.NewReader(body)
	if magic, _ := buffered.Peek(2); bytes.Equal(magic, []byte{0x1f, 0x8b}) {
		return gzip.NewReader(buffered)
	}
	return buffered, nil
}

func fetchSum(ctx context.Context, source string) (string, error) {
	body, err := open(ctx, source)
	if err != nil {
		return "", err
	}
	defer body.Close()
	text, err := io.ReadAll(io.LimitReader(body, 1024))
	if err == nil {
		text, err = textfile.Decode(text)
	}
	sum := regexp.MustCompile(`\b[[:xdigit:]]{64}\b`).Find(text)
	if err == nil && sum == nil {
		err = fmt.Errorf("%s holds no SHA-256", filepath.Base(source))
	}
	return string(sum), err
}

func open(ctx context.Context, source string) (io.ReadCloser, error) {
	address, err := url.Parse(source)
	if err != nil || address.Scheme != "http" && address.Scheme != "https" {
		return os.Open(source)
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, source, nil)
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK {
		response.Body.Close()
		return nil, fmt.Errorf("%s: %s", address.Redacted(), response.Status)
	}
	return response.Body, nil
}
