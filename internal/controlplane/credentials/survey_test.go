package credentials

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"knarr/internal/base/atomicfile"
	"knarr/pkg/daemons/config"
)

func writeCertificate(t *testing.T, path string, isCA bool, fromDay, toDay int) {
	t.Helper()
	public, key, _ := ed25519.GenerateKey(nil)
	template := &x509.Certificate{
		NotBefore: time.Now().AddDate(0, 0, fromDay), NotAfter: time.Now().AddDate(0, 0, toDay),
		IsCA: isCA, BasicConstraintsValid: true,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, key)
	content := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
	if err := errors.Join(err, atomicfile.Write(path, content, 0o600)); err != nil {
		t.Fatal(err)
	}
}

func TestSurvey(t *testing.T) {
	node := &config.Node{DataDir: t.TempDir()}
	control := &config.Control{DataDir: node.DataDir}
	control.SetDefaults()
	// They are listed in the order of their expiry.
	cases := []struct {
		name, service  string
		isCA           bool
		fromDay, toDay int
		usable         bool
		problem        string
	}{
		{"agent/client-kubelet.crt", "kubelet", false, -365, -1, false, "expired"},
		{"server/tls/client-admin.crt", "admin", false, -335, 30, true, "should"},
		{"server/tls/client-ca.crt", "", true, -3000, 60, true, "expires"},
		{"server/tls/etcd/peer-server-client.crt", "etcd", false, -200, 165, true, ""},
		{"server/tls/serving-kube-apiserver.crt", "api-server", false, 2, 367, false, "is"},
		{"agent/server-ca.crt", "", true, -3000, 400, true, ""},
	}
	for _, c := range cases {
		writeCertificate(t, filepath.Join(node.DataDir, c.name), c.isCA, c.fromDay, c.toDay)
	}
	writeCertificate(t, control.Runtime.TLSDir+"/client-ca.nochain.crt", true, -1, 1)
	found := Survey(node, control)
	if len(found) != len(cases) || len(Survey(node, nil)) != 2 {
		t.Fatalf("got %+v", found)
	}
	for i, c := range cases {
		got := found[i]
		firstWord, _, _ := strings.Cut(got.Problem, " ")
		if got.Name != c.name || got.Service != c.service || got.Usable != c.usable || firstWord != c.problem {
			t.Errorf("got %+v, want %+v", got, c)
		}
	}
}
