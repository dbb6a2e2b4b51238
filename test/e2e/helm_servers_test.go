//go:build e2e

package e2e

import (
	"bytes"
	"crypto/tls"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"

	"knarr/test/lab"
)

const (
	chartUser     = "reader"
	chartPassword = "opens-the-charts"

	chartRepository = "https://" + lab.GatewayIP + ":8443"
	chartMutualTLS  = "https://" + lab.GatewayIP + ":8444"
	chartMirror     = "http://" + lab.GatewayIP + ":8081"
	chartRegistry   = lab.GatewayIP + ":5000"
)

// chartServers offer the probe chart on the lab's gateway. One self-signed
// certificate is their CA, their own and the client's.
type chartServers struct{ selfSigned }

func startChartServers(t *testing.T, gateway *lab.Network) chartServers {
	t.Helper()
	files := map[string][]byte{}
	index := "apiVersion: v1\nentries:\n  elsewhere:\n" +
		"  - {apiVersion: v2, name: elsewhere, version: 1.0.0, urls: ['" + chartMirror + "/probe-1.0.0.tgz']}\n  probe:\n"
	for _, version := range []string{"1.0.0", "1.1.0", "2.0.0-rc.1"} {
		archive := packChart(t, "probe", version)
		files["/probe-"+version+".tgz"] = archive
		index += fmt.Sprintf("  - {apiVersion: v2, name: probe, version: %[1]s, urls: [probe-%[1]s.tgz]}\n", version)

		config := fmt.Appendf(nil, `{"apiVersion":"v2","name":"probe","version":%q}`, version)
		manifest := fmt.Appendf(nil, `{"schemaVersion":2,
			"config":{"mediaType":"application/vnd.cncf.helm.config.v1+json","digest":%q,"size":%d},
			"layers":[{"mediaType":"application/vnd.cncf.helm.chart.content.v1.tar+gzip","digest":%q,"size":%d}]}`,
			digest.FromBytes(config), len(config), digest.FromBytes(archive), len(archive))
		files["/v2/charts/probe/blobs/"+digest.FromBytes(config).String()] = config
		files["/v2/charts/probe/blobs/"+digest.FromBytes(archive).String()] = archive
		files["/v2/charts/probe/manifests/"+digest.FromBytes(manifest).String()] = manifest
		files["/v2/charts/probe/manifests/"+version] = manifest
	}
	files["/schema.json"] = []byte(`{"required": ["size"]}`)
	files["/index.yaml"] = []byte(index)
	files["/v2/charts/probe/tags/list"] = []byte(`{"tags":["1.0.0","1.1.0","2.0.0-rc.1"]}`)

	open := http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		content, found := files[request.URL.Path]
		if !found {
			http.NotFound(w, request)
			return
		}
		if bytes.HasPrefix(content, []byte(`{"schemaVersion"`)) {
			w.Header().Set("Content-Type", "application/vnd.oci.image.manifest.v1+json")
		}
		w.Header().Set("Docker-Content-Digest", digest.FromBytes(content).String())
		http.ServeContent(w, request, "", time.Time{}, bytes.NewReader(content))
	})
	guarded := http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if user, password, _ := request.BasicAuth(); user != chartUser || password != chartPassword {
			w.Header().Set("WWW-Authenticate", `Basic realm="charts"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		open(w, request)
	})

	identity := newSelfSigned(t, time.Now(), lab.GatewayIP)
	identity.serve(gateway, lab.GatewayIP+":8443", guarded, tls.NoClientCert)
	identity.serve(gateway, lab.GatewayIP+":8444", open, tls.RequireAndVerifyClientCert)
	identity.serve(gateway, lab.GatewayIP+":8445", open, tls.NoClientCert)
	gateway.Serve(lab.GatewayIP+":8081", guarded)
	gateway.Serve(chartRegistry, guarded)
	return chartServers{identity}
}
