package manage

import (
	"crypto/x509"
	"net/url"
	"testing"

	"k8s.io/client-go/rest"

	"knarr/cmd/command"
	"knarr/internal/protocol/join"
)

func TestAKubeconfigVerifiesEveryServer(t *testing.T) {
	named, other := &x509.Certificate{DNSNames: []string{"api.test"}}, &x509.Certificate{DNSNames: []string{"b.test"}}
	for name, test := range map[string]struct {
		certificates   []*x509.Certificate
		wantServerName string
	}{
		"all have the address": {[]*x509.Certificate{named, named}, ""},
		"one lacks it":         {[]*x509.Certificate{named, other}, join.APIName},
	} {
		servers := command.Servers{URL: url.URL{Scheme: "https", Host: "api.test:6443"}, Certificates: test.certificates}
		got := portableKubeconfig("edge", servers, rest.TLSClientConfig{CAData: []byte("CA")}).Clusters["edge"]
		if got.Server != "https://api.test:6443" || got.TLSServerName != test.wantServerName ||
			string(got.CertificateAuthorityData) != "CA" {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}
