package flannel

import (
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/json"
	"log/slog"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"knarr/pkg/daemons/config"
)

func certifiedData(t *testing.T, user string) string {
	t.Helper()
	subject, err := asn1.Marshal(pkix.Name{CommonName: user, OrganizationalUnit: []string{"claim"}}.ToRDNSequence())
	if err != nil {
		t.Fatal(err)
	}
	data, err := json.Marshal(certifiedEnd{subject})
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestWhichCertifiedNodesArePeers(t *testing.T) {
	node := func(name, subnet, public, data string) *corev1.Node {
		node := vxlanNode(name, subnet, public, "")
		node.Annotations[backendAnnotation], node.Annotations[annotationPrefix+"backend-data"] = ipsec, data
		return node
	}
	older := node("older", "10.42.1.0/24", "192.0.2.1", certifiedData(t, "system:node:older"))
	own := certifiedData(t, "system:node:n")
	for name, c := range map[string]struct{ public, data, warning string }{
		"usable":                 {"192.0.2.2", own, ""},
		"with the shared key":    {"192.0.2.2", "", "until it has --flannel-ipsec-auth=certificate"},
		"another node's subject": {"192.0.2.2", certifiedData(t, "system:node:older"), "out of reach"},
		"a user's subject":       {"192.0.2.2", certifiedData(t, "n"), "out of reach"},
		"another node's address": {"192.0.2.1", own, "the address of the older node older"},
	} {
		n := &Network{plan: planFor(t, ipsec), log: slog.New(slog.DiscardHandler)}
		n.node.Flannel.IPSecAuth = config.IPSecAuthCertificate
		peers := n.peersAmong([]*corev1.Node{older, node("n", "10.42.2.0/24", c.public, c.data)})
		warning := strings.Join(slices.Collect(maps.Keys(n.warned)), "\n")
		if (len(peers) == 2) != (c.warning == "") || !strings.Contains(warning, c.warning) {
			t.Errorf("%s: got %v and %q", name, peers, warning)
		}
	}
}

func TestADamagedSubjectNamesNoOtherNode(t *testing.T) {
	whole, _, _ := parseCertifiedEnd([]byte(certifiedData(t, "system:node:n")))
	random := rand.New(rand.NewPCG(1, 1))
	for range 2000 {
		subject := slices.Clone(whole.Subject)
		subject[random.IntN(len(subject))] = byte(random.Uint32())
		subject = subject[:len(subject)-random.IntN(2)]
		data, err := json.Marshal(certifiedEnd{subject})
		if err != nil {
			t.Fatal(err)
		}
		if _, node, ok := parseCertifiedEnd(data); ok && !strings.Contains(string(subject), "system:node:"+node) {
			t.Fatalf("%q passed for node %q", subject, node)
		}
	}
}

func TestCertificatesNeedNoKeyAndAllowNone(t *testing.T) {
	node := planFor(t, ipsec).node
	node.AgentConfig.IPSECPSK, node.Flannel.IPSecAuth = "", config.IPSecAuthCertificate
	if _, err := newPlan(node, ""); err != nil {
		t.Error(err)
	}
	node.FlannelBackend = vxlan
	if _, err := newPlan(node, ""); err == nil {
		t.Error("certificates were accepted for a backend that ignores them")
	}
}
