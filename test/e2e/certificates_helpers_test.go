//go:build e2e

package e2e

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"testing"
	"time"

	certutil "k8s.io/client-go/util/cert"

	"knarr/test/lab"
)

// selfSigned is a certificate that is its own CA.
type selfSigned struct {
	cert, key string
	pair      tls.Certificate
}

// newSelfSigned returns one that is valid for an hour either side of middle.
func newSelfSigned(t *testing.T, middle time.Time, hosts ...string) selfSigned {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	template := &x509.Certificate{NotBefore: middle.Add(-time.Hour), NotAfter: middle.Add(time.Hour), IsCA: true,
		BasicConstraintsValid: true}
	template.Subject.CommonName = hosts[0]
	for _, host := range hosts {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	certDER, certErr := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	keyDER, keyErr := x509.MarshalPKCS8PrivateKey(key)
	certPEM := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER})
	keyPEM := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})
	pair, pairErr := tls.X509KeyPair(certPEM, keyPEM)
	if err := errors.Join(certErr, keyErr, pairErr); err != nil {
		t.Fatal(err)
	}
	return selfSigned{string(certPEM), string(keyPEM), pair}
}

// serve answers HTTPS until the test ends. The same certificate signs for clients.
func (s selfSigned) serve(on *lab.Network, address string, handler http.Handler, auth tls.ClientAuthType) {
	clients := x509.NewCertPool()
	clients.AddCert(s.pair.Leaf)
	server := &http.Server{Handler: handler, ErrorLog: log.New(io.Discard, "", 0)}
	listener := tls.NewListener(on.Listen("tcp", address),
		&tls.Config{Certificates: []tls.Certificate{s.pair}, ClientAuth: auth, ClientCAs: clients})
	// It ends when the lab closes the listener.
	go func() { _ = server.Serve(listener) }()
}

func certificateIn(t *testing.T, host *lab.Host, path string) *x509.Certificate {
	t.Helper()
	certs, err := certutil.ParseCertsPEM([]byte(host.ReadFile(path)))
	if err != nil {
		t.Fatal(err)
	}
	return certs[0]
}
