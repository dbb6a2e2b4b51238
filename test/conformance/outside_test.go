//go:build conformance

package conformance

import (
	"archive/tar"
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"path"
	"strings"
	"testing"
	"time"

	"github.com/miekg/dns"
	"github.com/opencontainers/go-digest"
	oci "github.com/opencontainers/image-spec/specs-go/v1"

	"knarr/test/lab"
)

// registry serves image archives for pulling, under upstream's names.
type registry struct {
	blobs map[string][]byte
	// tags gives a manifest's digest for each /v2/REPOSITORY/manifests/TAG.
	tags map[string]string
}

func newRegistry(t *testing.T, archives [][]byte) registry {
	r := registry{map[string][]byte{}, map[string]string{}}
	for _, archive := range archives {
		files := tar.NewReader(bytes.NewReader(archive))
		for header, err := files.Next(); err == nil; header, err = files.Next() {
			content, err := io.ReadAll(files)
			must(t, err)
			if header.Name != oci.ImageIndexFile {
				r.blobs[digest.FromBytes(content).String()] = content
				continue
			}
			var index oci.Index
			must(t, json.Unmarshal(content, &index))
			for _, manifest := range index.Manifests {
				_, reference, _ := strings.Cut(manifest.Annotations[oci.AnnotationRefName], "/")
				r.tags["/v2/"+strings.Replace(reference, ":", "/manifests/", 1)] = manifest.Digest.String()
			}
		}
	}
	return r
}

func (r registry) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	sum, isTag := r.tags[request.URL.Path]
	if !isTag {
		sum = path.Base(request.URL.Path)
	}
	content, found := r.blobs[sum]
	if !found {
		http.NotFound(w, request)
		return
	}
	if strings.Contains(request.URL.Path, "/manifests/") {
		w.Header().Set("Content-Type", oci.MediaTypeImageManifest)
	}
	w.Header().Set("Docker-Content-Digest", sum)
	http.ServeContent(w, request, "", time.Time{}, bytes.NewReader(content))
}

// serveEmptyDNS knows no name. With no answer at all, a pod's search path would end at its first outside name.
func serveEmptyDNS(gateway *lab.Network) {
	server := &dns.Server{PacketConn: gateway.ListenPacket("udp", ":53"),
		Handler: dns.HandlerFunc(func(w dns.ResponseWriter, question *dns.Msg) {
			answer := new(dns.Msg).SetRcode(question, dns.RcodeNameError)
			answer.RecursionAvailable = true
			_ = w.WriteMsg(answer) // the client asks again
		})}
	go func() { _ = server.ActivateAndServe() }() // it ends with the lab
}
