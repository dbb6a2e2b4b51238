package pki

import (
	"crypto"
	"crypto/rand"
	"crypto/x509"
)

// NewRequest returns a DER signing request that only proves possession of the
// key: the signer decides what the certificate says.
func NewRequest(key crypto.Signer) ([]byte, error) {
	return x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{}, key)
}

// RequestedKey checks a DER signing request and returns its key.
func RequestedKey(der []byte) (crypto.PublicKey, error) {
	request, err := x509.ParseCertificateRequest(der)
	if err != nil {
		return nil, err
	}
	return request.PublicKey, request.CheckSignature()
}
