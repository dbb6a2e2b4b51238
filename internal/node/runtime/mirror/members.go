package mirror

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	certutil "k8s.io/client-go/util/cert"

	"knarr/internal/base/atomicfile"
	"knarr/internal/base/pki"
	"knarr/internal/host/datadir"
	"knarr/internal/protocol/join"
	"knarr/pkg/daemons/config"
)

const nodesGroup = "system:nodes"

// member is a node that shares images. Nodes of different versions read this, so fields are only added.
type member struct {
	Name    string         `json:"name,omitempty"`
	Address netip.AddrPort `json:"address"`
	// Stamp is in the node's certificate, and not in that of an earlier node with its name.
	Stamp string `json:"stamp"`
}

func stampOf(cert *x509.Certificate) string {
	return strings.Join(cert.Subject.OrganizationalUnit, ",")
}

// Membership names the files by which nodes know each other. The node process
// writes them while containerd's runs, so they are read at each use.
type Membership struct {
	// Own is shown at both ends of a connection, since only a node's client certificate has its stamp.
	Own    pki.Pair
	CAFile string
	// ListFile holds the members, this node among them.
	ListFile string
}

// MembershipOf returns a node's files.
func MembershipOf(node *config.Node) Membership {
	return Membership{
		Own:    pki.PairAt(strings.TrimSuffix(node.Certificate, ".crt")),
		CAFile: node.AgentConfig.ClientCA, ListFile: datadir.RunDir + "/image-peers.json",
	}
}

// list is empty until the node has joined.
func (m Membership) list() []member {
	members, _ := atomicfile.ReadJSON[[]member](m.ListFile)
	return members
}

func (m Membership) certificate() (*tls.Certificate, error) {
	pair, err := tls.LoadX509KeyPair(m.Own.Cert, m.Own.Key)
	return &pair, err
}

// verify fails unless the other end is a node that is in the cluster now.
func (m Membership) verify(state tls.ConnectionState) error {
	if len(state.PeerCertificates) == 0 {
		return errors.New("no certificate was shown")
	}
	roots, err := certutil.NewPool(m.CAFile)
	if err != nil {
		return err
	}
	cert := state.PeerCertificates[0]
	_, err = cert.Verify(x509.VerifyOptions{Roots: roots, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}})
	if err != nil {
		return err
	}
	isHolder := func(node member) bool {
		return cert.Subject.CommonName == join.NodeUserPrefix+node.Name && stampOf(cert) == node.Stamp
	}
	if !slices.Contains(cert.Subject.Organization, nodesGroup) || !slices.ContainsFunc(m.list(), isHolder) {
		return fmt.Errorf("the certificate of %q is not that of a present node", cert.Subject.CommonName)
	}
	return nil
}

// serverTLS leaves the check to each request, which a deleted node may send on an old connection.
func (m Membership) serverTLS() *tls.Config {
	return &tls.Config{
		MinVersion: tls.VersionTLS13, ClientAuth: tls.RequireAnyClientCert, SessionTicketsDisabled: true,
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return m.certificate() },
	}
}

func (m Membership) clientTLS() *tls.Config {
	return &tls.Config{
		// verify takes the place of the check of a host's name.
		MinVersion: tls.VersionTLS13, InsecureSkipVerify: true, VerifyConnection: m.verify,
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return m.certificate() },
	}
}
