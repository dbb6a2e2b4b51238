// Package apidocs serves the apiserver's OpenAPI documents. Each is built by upstream's
// builders when it is first asked for, and only its compressed bytes are kept.
package apidocs

import (
	"bytes"
	"compress/gzip"
	"crypto/sha512"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/munnerz/goautoneg"
	"k8s.io/apiserver/pkg/util/responsewriter"
	"k8s.io/klog/v2"
)

// format is a version of OpenAPI.
type format struct {
	name       string
	toProtobuf func(into io.Writer, json []byte) error
}

// negotiate returns the content type to answer with, or nothing if none is acceptable.
func (f format) negotiate(accept string) string {
	const prefix = "application/com.github.proto-openapi.spec."
	protobuf, deprecated := prefix+f.name+".v1.0+protobuf", prefix+f.name+"@v1.0+protobuf"
	if accept == "" {
		return jsonType
	}
	chosen := goautoneg.Negotiate(accept, []string{jsonType, protobuf, deprecated})
	if chosen == deprecated {
		return protobuf
	}
	return chosen
}

const jsonType = "application/json"

// document is one edition of a document. A change of its content makes a new one.
type document struct {
	format format
	// edition identifies what the document is built from.
	edition string

	mu    sync.Mutex
	build func() (json []byte, err error)
	etag  string
	// The encodings are gzipped, and nil until they are asked for.
	json, protobuf []byte
}

func (d *document) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Add("Vary", "Accept")
	header.Add("Vary", "Accept-Encoding")
	contentType := d.format.negotiate(r.Header.Get("Accept"))
	if contentType == "" {
		w.WriteHeader(http.StatusNotAcceptable)
		return
	}
	packed, etag, err := d.encoded(contentType)
	if err != nil {
		unavailable(w, r, err)
		return
	}
	// A client may keep for good what it got from a URL that names the edition.
	if r.URL.Query().Get("hash") == d.edition {
		cacheForGood(header)
	}
	header.Set("Etag", etag)
	if lists(r, "If-None-Match", etag) || lists(r, "If-None-Match", "W/"+etag) {
		w.WriteHeader(http.StatusNotModified)
		return
	}
	header.Set("Content-Type", contentType)
	if lists(r, "Accept-Encoding", "gzip") {
		header.Set("Content-Encoding", "gzip")
		_, _ = w.Write(packed)
		return
	}
	_ = unpack(w, packed)
}

func (d *document) encoded(contentType string) (packed []byte, etag string, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.json == nil {
		json, err := d.build()
		if err != nil {
			return nil, "", err
		}
		d.json, err = pack(func(into io.Writer) error {
			_, err := into.Write(json)
			return err
		})
		if err != nil {
			return nil, "", err
		}
		d.build, d.etag = nil, strconv.Quote(fmt.Sprintf("%X", sha512.Sum512(json)))
	}
	if contentType == jsonType {
		return d.json, d.etag, nil
	}
	if d.protobuf == nil {
		var json bytes.Buffer
		if err := unpack(&json, d.json); err != nil {
			return nil, "", err
		}
		d.protobuf, err = pack(func(into io.Writer) error { return d.format.toProtobuf(into, json.Bytes()) })
	}
	return d.protobuf, d.etag, err
}

func pack(write func(into io.Writer) error) ([]byte, error) {
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	if err := write(packer); err != nil {
		return nil, err
	}
	if err := packer.Close(); err != nil {
		return nil, err
	}
	// The buffer has room to spare.
	return bytes.Clone(packed.Bytes()), nil
}

func unpack(into io.Writer, packed []byte) error {
	content, err := gzip.NewReader(bytes.NewReader(packed))
	if err == nil {
		_, err = io.Copy(into, content)
	}
	return err
}

// lists tells whether a header of comma-separated values has this one.
func lists(r *http.Request, header, value string) bool {
	return slices.ContainsFunc(strings.Split(r.Header.Get(header), ","), func(listed string) bool {
		return strings.TrimSpace(listed) == value
	})
}

func cacheForGood(header http.Header) {
	header.Set("Cache-Control", "public, immutable")
	header.Set("Expires", time.Now().AddDate(1, 0, 0).UTC().Format(http.TimeFormat))
}

func unavailable(w http.ResponseWriter, r *http.Request, err error) {
	klog.ErrorS(err, "Cannot build an OpenAPI document", "path", r.URL.Path)
	http.Error(w, err.Error(), http.StatusServiceUnavailable)
}

// download asks one of upstream's handlers for its JSON.
func download(handler http.Handler, path string) (json []byte, err error) {
	request, err := http.NewRequest(http.MethodGet, path, nil)
	if err != nil {
		return nil, err
	}
	answer := responsewriter.NewInMemoryResponseWriter()
	handler.ServeHTTP(answer, request)
	if answer.RespCode() != http.StatusOK || len(answer.Data()) == 0 {
		return nil, fmt.Errorf("upstream has no document at %s: %s", path, answer)
	}
	return answer.Data(), nil
}
