package helmjob

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/crypto/x509roots/fallback/bundle"
)

// connectTimeout lets an unreachable server show in the status long before the
// operation's own timeout.
const connectTimeout = 20 * time.Second

// login is the password in spec.authSecret, if any.
type login struct{ username, password string }

func readLogin() (login, error) {
	username, usernameErr := readOptional(filepath.Join(authDir, "username"))
	password, passwordErr := readOptional(filepath.Join(authDir, "password"))
	// Secrets made with echo end in a newline, which k3s drops too.
	trimmed := login{strings.TrimRight(string(username), "\n"), strings.TrimRight(string(password), "\n")}
	return trimmed, errors.Join(usernameErr, passwordErr)
}

func (r *request) httpClient() (*http.Client, error) {
	config := &tls.Config{InsecureSkipVerify: r.insecure}
	certFile := filepath.Join(authDir, "tls.crt")
	if _, absent := os.Stat(certFile); absent == nil {
		pair, err := tls.LoadX509KeyPair(certFile, filepath.Join(authDir, "tls.key"))
		if err != nil {
			return nil, fmt.Errorf("spec.authSecret: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return r.clientWith(config), nil
}

func (r *request) clientWith(config *tls.Config) *http.Client {
	return &http.Client{Timeout: r.timeout, Transport: &http.Transport{
		Proxy:               r.proxy,
		DialContext:         (&net.Dialer{Timeout: connectTimeout}).DialContext,
		TLSClientConfig:     config,
		TLSHandshakeTimeout: connectTimeout,
		// Some servers label an archive as gzip-encoded, and it must stay packed.
		DisableCompression: true,
	}}
}

// trustedRoots holds the public CAs, the cluster's and the HelmChart's.
func trustedRoots() (*x509.CertPool, error) {
	pool := x509.NewCertPool()
	for root := range bundle.Roots() {
		certificate, err := x509.ParseCertificate(root.Certificate)
		if err != nil {
			return nil, err
		}
		pool.AddCertWithConstraint(certificate, root.Constraint)
	}
	for _, source := range []struct{ name, pattern string }{
		{"the cluster's CA file", clusterCA}, {"spec.repoCA", repoCAFile}, {"spec.repoCAConfigMap", repoCAFiles},
	} {
		files, err := filepath.Glob(source.pattern)
		if err != nil {
			return nil, err
		}
		found := false
		for _, file := range files {
			content, err := os.ReadFile(file)
			if err != nil {
				return nil, err
			}
			found = pool.AppendCertsFromPEM(content) || found
		}
		if len(files) > 0 && !found {
			return nil, fmt.Errorf("%s holds no PEM certificate", source.name)
		}
	}
	return pool, nil
}

func readOptional(path string) ([]byte, error) {
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return content, err
}
