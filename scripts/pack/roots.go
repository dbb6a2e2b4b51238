package main

import (
	"encoding/pem"

	"golang.org/x/crypto/x509roots/fallback/bundle"

	"knarr/internal/base/oci"
)

// publicRoots holds Mozilla's CAs where Go looks for them. As a file, they cost
// a program no memory until it first checks a certificate.
func publicRoots() oci.File {
	file := oci.File{Path: "etc/ssl/certs/ca-certificates.crt"}
	for root := range bundle.Roots() {
		// PEM cannot say that a CA is trusted only for its older certificates.
		if root.Constraint == nil {
			block := &pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate}
			file.Content = append(file.Content, pem.EncodeToMemory(block)...)
		}
	}
	return file
}
