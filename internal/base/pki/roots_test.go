package pki

import (
	"crypto/x509"
	"errors"
	"slices"
	"testing"
)

func TestWithRootsTrustsAnIntermediateButNotItsIssuer(t *testing.T) {
	newCA := func(name string) *CA {
		key, keyPEM, keyErr := NewKey()
		certPEM, certErr := NewCA(name, key)
		ca, err := ParseCA(Pair{}, certPEM, keyPEM)
		if err := errors.Join(keyErr, certErr, err); err != nil {
			t.Fatal(err)
		}
		return ca
	}
	parse := func(content []byte, err error) []*x509.Certificate {
		certs, parseErr := parseCerts("test", content)
		if err := errors.Join(err, parseErr); err != nil {
			t.Fatal(err)
		}
		return certs
	}
	company, intermediate, plain := newCA("company"), newCA("intermediate"), newCA("plain")
	intermediate.Chain = parse(company.Bridge(intermediate))
	all, err := WithRoots(slices.Concat(intermediate.Chain, plain.Chain))
	if err != nil {
		t.Fatal(err)
	}
	options := x509.VerifyOptions{
		Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool(), KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageAny},
	}
	for _, cert := range all {
		if isSelfSigned(cert) {
			options.Roots.AddCert(cert)
		} else {
			options.Intermediates.AddCert(cert)
		}
	}
	for ca, trusted := range map[*CA]bool{company: false, intermediate: true, plain: true} {
		leaf := parse(ca.Sign(Identity{Name: "node"}, ca.key.Public()))[0]
		if _, err := leaf.Verify(options); (err == nil) != trusted {
			t.Errorf("a certificate from %s: %v", ca.Chain[0].Subject, err)
		}
	}
}
