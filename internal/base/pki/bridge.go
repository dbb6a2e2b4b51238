package pki

import (
	"bytes"
	"crypto/rand"
	"crypto/x509"
	"fmt"
	"slices"
)

// Bridge returns the PEM certificates with which a client that trusts only ca can verify what next has signed.
func (ca *CA) Bridge(next *CA) ([]byte, error) {
	top := next.Chain[len(next.Chain)-1]
	template := *top
	template.SerialNumber, template.SignatureAlgorithm = nil, x509.UnknownSignatureAlgorithm
	template.AuthorityKeyId = ca.Chain[0].SubjectKeyId
	der, err := x509.CreateCertificate(rand.Reader, &template, ca.Chain[0], top.PublicKey, ca.key)
	if err != nil {
		return nil, err
	}
	return append(encodeCert(der), ca.intermediates()...), nil
}

// IsRoot reports whether the CA has signed its own certificate.
func (ca *CA) IsRoot() bool { return isSelfSigned(ca.Chain[0]) }

func isSelfSigned(cert *x509.Certificate) bool { return cert.CheckSignatureFrom(cert) == nil }

func (ca *CA) intermediates() (encoded []byte) {
	for _, cert := range ca.Chain {
		if !isSelfSigned(cert) {
			encoded = append(encoded, encodeCert(cert.Raw)...)
		}
	}
	return encoded
}

// JoinPEM returns the files' content in a row. A single file stays as it is, since tokens pin its bytes.
func JoinPEM(files ...[]byte) (joined []byte) {
	for _, content := range files {
		if len(content) > 0 && len(joined) > 0 && !bytes.HasSuffix(joined, []byte("\n")) {
			joined = append(joined, '\n')
		}
		joined = append(joined, content...)
	}
	return joined
}

// WithRoots returns certificates with which a program that accepts only self-signed roots trusts these
// CAs, and no others. Each CA that is not a root is signed anew by one whose key is then forgotten.
func WithRoots(authorities []*x509.Certificate) (all []*x509.Certificate, err error) {
	for _, authority := range authorities {
		if isSelfSigned(authority) {
			all = append(all, authority)
			continue
		}
		key, _, err := NewKey()
		if err != nil {
			return nil, err
		}
		rootPEM, err := NewCA(fmt.Sprint("knarr-anchor-", len(all)), key)
		if err != nil {
			return nil, err
		}
		root, err := parseCerts("a new root", rootPEM)
		if err != nil {
			return nil, err
		}
		bridgePEM, err := (&CA{Chain: root, key: key}).Bridge(&CA{Chain: []*x509.Certificate{authority}})
		if err != nil {
			return nil, err
		}
		bridge, err := parseCerts("a new bridge", bridgePEM)
		if err != nil {
			return nil, err
		}
		all = slices.Concat(all, bridge, root)
	}
	return all, nil
}
