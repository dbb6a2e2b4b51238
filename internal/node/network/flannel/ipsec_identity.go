package flannel

import (
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/json"
	"fmt"
	"strings"

	certutil "k8s.io/client-go/util/cert"

	"knarr/internal/base/pki"
	"knarr/internal/protocol/join"
	"knarr/pkg/daemons/config"
)

// certifiedEnd is the backend data of a node whose IPsec tunnels are authenticated by certificates.
type certifiedEnd struct {
	// Subject is that of the node's certificate, in DER. It names the host's claim to the node's
	// name, so the certificate of a deleted node does not pass for a later node of that name.
	Subject []byte
}

// parseCertifiedEnd also returns the name of the node that the subject belongs to.
func parseCertifiedEnd(data []byte) (announced certifiedEnd, node string, ok bool) {
	var parts pkix.RDNSequence
	if json.Unmarshal(data, &announced) != nil {
		return announced, "", false
	}
	if rest, err := asn1.Unmarshal(announced.Subject, &parts); err != nil || len(rest) > 0 {
		return announced, "", false
	}
	var subject pkix.Name
	subject.FillFromRDNSequence(&parts)
	node, ok = strings.CutPrefix(subject.CommonName, join.NodeUserPrefix)
	return announced, node, ok
}

// ipsecIdentity is what charon needs to prove who this node is, and to check the others.
type ipsecIdentity struct {
	// These are DER.
	subject, certificate, key []byte
	authorities               []*x509.Certificate
}

// anchors are DER. charon trusts no CA without its root, and a user's CA may be an intermediate.
func (own ipsecIdentity) anchors() (anchors []string, err error) {
	certs, err := pki.WithRoots(own.authorities)
	for _, cert := range certs {
		anchors = append(anchors, string(cert.Raw))
	}
	return anchors, err
}

func loadIPSecIdentity(node *config.Node) (ipsecIdentity, error) {
	files := pki.PairAt(strings.TrimSuffix(node.Certificate, ".crt"))
	pair, err := tls.LoadX509KeyPair(files.Cert, files.Key)
	if err != nil {
		return ipsecIdentity{}, fmt.Errorf("read the node's certificate %s: %w", files.Cert, err)
	}
	own := ipsecIdentity{subject: pair.Leaf.RawSubject, certificate: pair.Leaf.Raw}
	own.key, err = x509.MarshalPKCS8PrivateKey(pair.PrivateKey)
	if err != nil {
		return own, err
	}
	own.authorities, err = certutil.CertsFromFile(node.AgentConfig.ClientCA)
	return own, err
}
