package protect

import (
	"crypto/x509"
	"net/url"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"knarr/cmd/command"
	"knarr/pkg/daemons/config"
)

func TestTheLineKeepsEveryValueAsText(t *testing.T) {
	const secret, endpoint = `a'b $(c) "d"`, "mysql://user:p;a$ss@tcp(db:3306)/knarr"
	servers := command.Servers{
		URL:          url.URL{Scheme: "https", Host: "[2001:db8::1]:6443"},
		Certificates: []*x509.Certificate{{RawSubjectPublicKeyInfo: []byte("a")}, {RawSubjectPublicKeyInfo: []byte("b")}},
	}
	variables, files := datastoreSettings(config.Datastore{Endpoint: endpoint, CAFile: "/etc/my db/ca.pem"})
	if !slices.Equal(files, []string{"/etc/my db/ca.pem"}) {
		t.Errorf("the files are %q", files)
	}
	// In curl's place, a function prints a script that shows its environment.
	output, err := exec.Command("sh", "-c", "curl() { echo env; }; "+installLine(servers, secret, variables)).Output()
	if err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{
		"KNARR_URL=https://[2001:db8::1]:6443", "KNARR_TOKEN=" + secret,
		"KNARR_DATASTORE_ENDPOINT=" + endpoint, "KNARR_DATASTORE_CAFILE=/etc/my db/ca.pem",
		"INSTALL_KNARR_PIN=sha256//ypeBEsobvcr6wjGzmiPcTaeG7/gUfE5yuYB3ha/uSLs=;" +
			"sha256//PiPoFgA5WUoziU9lZOGxNIu9egCI1CxKy3PurtWcAJ0=",
	} {
		if !slices.Contains(strings.Split(string(output), "\n"), want) {
			t.Errorf("the installer does not get %s", want)
		}
	}
}
