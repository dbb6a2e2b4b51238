package pki

import (
	"crypto"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"net"
	"net/netip"
	"slices"
	"time"

	"knarr/internal/atomicfile"
)

const (
	leafLifetime = 365 * 24 * time.Hour
	renewBefore  = 120 * 24 * time.Hour
)

// Identity is what a leaf certificate says. One with Hosts, which are names or
// addresses, serves TLS; one without is a client.
type Identity struct {
	Name   string
	Groups []string
	Hosts  []string
}

// Pair locates a certificate and its key.
type Pair struct{ Cert, Key string }

// PairAt returns base.crt and base.key.
func PairAt(base string) Pair { return Pair{base + ".crt", base + ".key"} }

func (id Identity) usage() x509.ExtKeyUsage {
	if len(id.Hosts) > 0 {
		return x509.ExtKeyUsageServerAuth
	}
	return x509.ExtKeyUsageClientAuth
}

func (id Identity) template() *x509.Certificate {
	now := time.Now()
	cert := &x509.Certificate{
		Subject:               pkix.Name{CommonName: id.Name, Organization: id.Groups},
		NotBefore:             now.Add(-backdate),
		NotAfter:              now.Add(leafLifetime),
		KeyUsage:              x509.KeyUsageDigitalSignature,
		ExtKeyUsage:           []x509.ExtKeyUsage{id.usage()},
		BasicConstraintsValid: true,
	}
	for _, host := range slices.Compact(slices.Sorted(slices.Values(id.Hosts))) {
		if addr, err := netip.ParseAddr(host); err == nil {
			cert.IPAddresses = append(cert.IPAddresses, addr.AsSlice())
		} else {
			cert.DNSNames = append(cert.DNSNames, host)
		}
	}
	return cert
}

// Sign returns a PEM certificate for the key, followed by the CA's chain.
func (ca *CA) Sign(id Identity, public crypto.PublicKey) ([]byte, error) {
	der, err := x509.CreateCertificate(rand.Reader, id.template(), ca.Chain[0], public, ca.key)
	if err != nil {
		return nil, err
	}
	return append(encodeCert(der), ca.PEM...), nil
}

// Ensure makes the files hold a current certificate for exactly this identity,
// keeping the key where it can.
func (ca *CA) Ensure(id Identity, files Pair) error {
	key, err := EnsureKey(files.Key)
	if err != nil {
		return err
	}
	if _, certs, err := loadCerts(files.Cert); err == nil && samePublicKey(key, certs[0].PublicKey) && ca.stillFits(certs[0], id) {
		return nil
	}
	signed, err := ca.Sign(id, key.Public())
	if err != nil {
		return err
	}
	return atomicfile.Write(files.Cert, signed, 0o644)
}

func (ca *CA) stillFits(cert *x509.Certificate, id Identity) bool {
	_, err := cert.Verify(x509.VerifyOptions{Roots: ca.Pool(), KeyUsages: []x509.ExtKeyUsage{id.usage()}})
	want := id.template()
	return err == nil && time.Until(cert.NotAfter) > renewBefore &&
		cert.Subject.CommonName == id.Name &&
		slices.Equal(slices.Sorted(slices.Values(cert.Subject.Organization)), slices.Sorted(slices.Values(id.Groups))) &&
		slices.Equal(cert.DNSNames, want.DNSNames) &&
		slices.EqualFunc(cert.IPAddresses, want.IPAddresses, net.IP.Equal)
}
