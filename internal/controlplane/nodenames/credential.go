package nodenames

import (
	"crypto/x509"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apiserver/pkg/authentication/user"

	"knarr/internal/base/pki"
	"knarr/internal/protocol/join"
)

const (
	stampPrefix = "knarr-node:"
	// signingLead is how long before a claim a server that does not stamp may have signed for it.
	signingLead = 16 * time.Second
)

// Stamp is what a node's client certificates say of the claim that they were issued under.
func Stamp(node string, claim types.UID) string { return stampPrefix + node + "/" + string(claim) }

// Credential is what a client certificate says of its node.
type Credential struct {
	// Node is empty for a kube-proxy certificate that has no stamp.
	Node string
	// stamped is false for the certificates of nodes that have not been upgraded yet, and those that a user signs.
	stamped bool
	// claim is empty in a stamp if a server could not store the claim of its own node.
	claim types.UID
	// issued is in Unix seconds.
	issued int64
}

// CredentialOf reads a certificate, which it does not verify.
func CredentialOf(cert *x509.Certificate) (credential Credential, ofANode bool) {
	credential.issued = cert.NotBefore.Add(pki.Backdate).Unix()
	for _, unit := range cert.Subject.OrganizationalUnit {
		if stamp, found := strings.CutPrefix(unit, stampPrefix); found {
			node, claim, _ := strings.Cut(stamp, "/")
			credential.Node, credential.claim, credential.stamped = node, types.UID(claim), true
			return credential, true
		}
	}
	node, found := strings.CutPrefix(cert.Subject.CommonName, join.NodeUserPrefix)
	if found && slices.Contains(cert.Subject.Organization, user.NodesGroup) {
		credential.Node = node
		return credential, node != ""
	}
	return credential, cert.Subject.CommonName == user.KubeProxy
}

// nameState is what the cluster holds under one name. Either part may be nil.
type nameState struct {
	claim *corev1.Secret
	node  *corev1.Node
}

// isClaimed does not wait for the garbage collector to notice a deleted Node.
func (s nameState) isClaimed() bool {
	switch {
	case s.claim == nil:
		return false
	case boundTo(s.claim) != "":
		return s.node != nil && s.node.UID == boundTo(s.claim)
	}
	return s.node != nil || time.Since(s.claim.CreationTimestamp.Time) < registerTime
}

func (s nameState) awaitsBinding() bool { return s.node != nil && boundTo(s.claim) == "" }

// admits reports whether a certificate for this name is still valid. own says that the name is this server's.
func (s nameState) admits(credential Credential, own bool) bool {
	issued := time.Unix(credential.issued, 0)
	switch {
	case credential.claim != "":
		return s.isClaimed() && s.claim.UID == credential.claim
	case credential.stamped:
		return own && (s.node != nil || time.Since(issued) < registerTime)
	case s.claim == nil:
		// This is a kubelet of the user's own. Without a Node it is refused, so it cannot undo a deletion.
		return s.node != nil
	case isFromK3s(s.claim):
		// k3s backdates its certificates, so their age says nothing.
		return s.isClaimed()
	}
	return s.isClaimed() && !issued.Add(signingLead).Before(s.claim.CreationTimestamp.Time)
}
