package main

import (
	"crypto/x509"
	"slices"
	"testing"

	certutil "k8s.io/client-go/util/cert"
)

func TestPublicRootsHoldTheCAsOfPublicResolvers(t *testing.T) {
	roots, err := certutil.ParseCertsPEM(publicRoots().Content)
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"ISRG Root X1", "DigiCert Global Root G2", "GTS Root R1"} {
		if !slices.ContainsFunc(roots, func(root *x509.Certificate) bool { return root.Subject.CommonName == name }) {
			t.Errorf("%s is not among the %d roots", name, len(roots))
		}
	}
}
