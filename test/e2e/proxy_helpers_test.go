//go:build e2e

package e2e

import (
	"archive/tar"
	"bytes"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"
	oci "github.com/opencontainers/image-spec/specs-go/v1"

	"knarr/internal/protocol/tunnel"
	"knarr/test/lab"
)

// outsideHost has no address in the lab: only the proxy can reach it.
const outsideHost = "outside.example.test"

const (
	proxyAddress   = lab.GatewayIP + ":3128"
	outsideAddress = "127.0.0.1:443"
	outsideCAFile  = "/etc/outside-ca.crt"
)

// webProxy is an HTTP proxy on the gateway, and the one site behind it.
type webProxy struct {
	outside selfSigned
	site    *http.ServeMux

	mu    sync.Mutex
	asked []string
}

func startWebProxy(t *testing.T, gateway *lab.Network) *webProxy {
	t.Helper()
	p := &webProxy{outside: newSelfSigned(t, time.Now(), outsideHost), site: http.NewServeMux()}
	p.outside.serve(gateway, outsideAddress, p.site, tls.NoClientCert)
	gateway.Serve(proxyAddress, http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		p.mu.Lock()
		p.asked = append(p.asked, request.Host)
		p.mu.Unlock()
		if request.Method != http.MethodConnect || request.Host != outsideHost+":443" {
			http.Error(w, "the proxy cannot reach that", http.StatusBadGateway)
			return
		}
		site, dialErr := gateway.Dial(request.Context(), "tcp", outsideAddress)
		client, _, err := http.NewResponseController(w).Hijack()
		if errors.Join(dialErr, err) == nil {
			fmt.Fprint(client, "HTTP/1.1 200 OK\r\n\r\n")
			tunnel.Splice(client, site)
		}
	}))
	return p
}

func (p *webProxy) environment() lab.HostOption {
	return lab.Env("HTTP_PROXY=http://"+proxyAddress, "https_proxy=http://"+proxyAddress, "SSL_CERT_FILE="+outsideCAFile)
}

func (p *webProxy) trustOn(hosts ...*lab.Host) {
	for _, host := range hosts {
		host.WriteFile(outsideCAFile, p.outside.cert)
	}
}

func (p *webProxy) hostsAsked() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.asked)
}

func (p *webProxy) offer(path, mediaType string, content []byte) {
	p.site.HandleFunc(path, func(w http.ResponseWriter, request *http.Request) {
		w.Header().Set("Content-Type", mediaType)
		w.Header().Set("Docker-Content-Digest", digest.FromBytes(content).String())
		http.ServeContent(w, request, "", time.Time{}, bytes.NewReader(content))
	})
}

// offerImage serves an OCI archive as a registry would.
func (p *webProxy) offerImage(t *testing.T, repository, tag, archive string) {
	t.Helper()
	files := map[string][]byte{}
	for entries := tar.NewReader(strings.NewReader(archive)); ; {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err == nil {
			files[path.Base(header.Name)], err = io.ReadAll(entries)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	var index oci.Index
	if err := json.Unmarshal(files[oci.ImageIndexFile], &index); err != nil {
		t.Fatal(err)
	}
	for name, content := range files {
		p.offer("/v2/"+repository+"/blobs/sha256:"+name, "application/octet-stream", content)
	}
	manifest := index.Manifests[0]
	for _, reference := range []string{tag, manifest.Digest.String()} {
		p.offer("/v2/"+repository+"/manifests/"+reference, manifest.MediaType, files[manifest.Digest.Encoded()])
	}
}
