//go:build e2e

package e2e

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/bcrypt"
	"oras.land/oras-go/v2"
	"oras.land/oras-go/v2/content/oci"
	"oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"

	"knarr/test/lab"
)

const (
	registryUser     = "puller"
	registryPassword = `s3cret "$1" \ #`
)

// registry is Debian's docker-registry on a lab host.
type registry struct {
	host    *lab.Host
	address string
	// identity is zero for a registry with neither TLS nor a password.
	identity selfSigned
	process  *lab.Process
}

func startRegistry(t *testing.T, host *lab.Host, port int, guarded bool) *registry {
	t.Helper()
	program, err := os.ReadFile(filepath.Join(os.Getenv("KNARR_TEST_REGISTRY"), "usr/bin/docker-registry"))
	if err != nil {
		t.Fatalf("`make test` unpacks docker-registry in KNARR_TEST_REGISTRY: %v", err)
	}
	r, dir := &registry{host: host, address: fmt.Sprint(host.IP, ":", port)}, fmt.Sprint("/opt/registry-", port)
	settings := fmt.Sprintf("version: 0.1\nlog: {level: warn}\nstorage: {filesystem: {rootdirectory: %s/data}}\n"+
		"http:\n  addr: %s\n", dir, r.address)
	if guarded {
		hash, err := bcrypt.GenerateFromPassword([]byte(registryPassword), bcrypt.MinCost)
		if err != nil {
			t.Fatal(err)
		}
		r.identity = newSelfSigned(t, time.Now(), host.IP)
		host.WriteFile(dir+"/tls.pem", r.identity.cert+r.identity.key)
		host.WriteFile(dir+"/ca.pem", r.identity.cert)
		host.WriteFile(dir+"/users", registryUser+":"+string(hash)+"\n")
		settings += fmt.Sprintf("  tls: {certificate: %[1]s/tls.pem, key: %[1]s/tls.pem, clientcas: [%[1]s/ca.pem]}\n"+
			"auth: {htpasswd: {realm: lab, path: %[1]s/users}}\n", dir)
	}
	host.WriteFile(dir+"/config.yaml", settings)
	host.WriteFile(dir+"/registry", string(program))
	host.Run("chmod", "+x", dir+"/registry")
	r.process = host.Start(dir+"/registry", "serve", dir+"/config.yaml")
	return r
}

// push stores a toolbox image as REPOSITORY:TAG. Its /image-name is the result.
func (r *registry) push(t *testing.T, reference string) (name string) {
	t.Helper()
	name, archive := r.address+"/"+reference, filepath.Join(t.TempDir(), "image.tar")
	if err := os.WriteFile(archive, []byte(lab.ImageArchive(t, name)), 0o600); err != nil {
		t.Fatal(err)
	}
	source, err := oci.NewFromTar(t.Context(), archive)
	if err != nil {
		t.Fatal(err)
	}
	target, err := remote.NewRepository(name)
	if err != nil {
		t.Fatal(err)
	}
	transport := &http.Transport{DialContext: r.host.Dial}
	if target.PlainHTTP = r.identity.cert == ""; !target.PlainHTTP {
		transport.TLSClientConfig = &tls.Config{RootCAs: x509.NewCertPool(),
			Certificates: []tls.Certificate{r.identity.pair}}
		transport.TLSClientConfig.RootCAs.AddCert(r.identity.pair.Leaf)
	}
	target.Client = &auth.Client{
		Client:     &http.Client{Transport: transport},
		Credential: auth.StaticCredential(r.address, auth.Credential{Username: registryUser, Password: registryPassword}),
	}
	_, tag, _ := strings.Cut(reference, ":")
	lab.Eventually(t, "the push of "+name, func() error {
		_, err := oras.Copy(t.Context(), source, name, target, tag, oras.DefaultCopyOptions)
		return err
	})
	return name
}

// configFor returns the registry's entry under configs, and gives a host the files for it.
func (r *registry) configFor(host *lab.Host, password string) string {
	host.WriteFile("/etc/registry/cert.pem", r.identity.cert)
	host.WriteFile("/etc/registry/key.pem", r.identity.key)
	return fmt.Sprintf("configs:\n  %q:\n    auth: {username: %s, password: '%s'}\n"+
		"    tls: {ca_file: /etc/registry/cert.pem, cert_file: /etc/registry/cert.pem, key_file: /etc/registry/key.pem}\n",
		r.address, registryUser, password)
}
