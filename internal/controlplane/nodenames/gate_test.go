package nodenames

import (
	"context"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	"knarr/internal/base/pki"
	"knarr/internal/protocol/join"
)

// cluster has no garbage collector, so claims outlive their Nodes until the upkeep drops them.
type cluster struct {
	*testing.T
	client   *fake.Clientset
	registry Registry
	ca       *pki.CA
	gate     *Gate
}

func must[V any](value V, err error) V {
	if err != nil {
		panic(err)
	}
	return value
}

func newCA(t *testing.T) *pki.CA {
	files := pki.PairAt(filepath.Join(t.TempDir(), "ca"))
	if err := pki.CreateCA(files.Cert, "client-ca", must(pki.CreateKey(files.Key))); err != nil {
		t.Fatal(err)
	}
	return must(pki.LoadCA(files.Cert, files.Key))
}

func inCluster(t *testing.T, test func(cluster)) {
	synctest.Test(t, func(t *testing.T) {
		c := cluster{T: t, client: fake.NewSimpleClientset(), ca: newCA(t)}
		c.client.PrependReactor("create", "*", func(action clienttesting.Action) (bool, runtime.Object, error) {
			object := action.(clienttesting.CreateAction).GetObject().(metav1.Object)
			object.SetUID(uuid.NewUUID())
			object.SetCreationTimestamp(metav1.Now())
			return false, nil, nil
		})
		shared, log := informers.NewSharedInformerFactory(c.client, 0), slog.New(slog.DiscardHandler)
		c.registry = New(c.client)
		c.gate = c.registry.NewGate(c.ca.Chain[:1], "server", shared.Core().V1().Nodes())
		go func() { _ = c.gate.Run(t.Context(), log) }()
		go func() { _ = c.registry.Run(t.Context(), log, shared) }()
		time.Sleep(time.Second)
		test(c)
	})
}

func (c cluster) sign(identity pki.Identity) *x509.Certificate {
	block, _ := pem.Decode(must(c.ca.Sign(identity, c.ca.Chain[0].PublicKey)))
	return must(x509.ParseCertificate(block.Bytes))
}

// certify returns a kubelet's and a kube-proxy's certificate.
func (c cluster) certify(name string, stamp ...string) []*x509.Certificate {
	return []*x509.Certificate{
		c.sign(pki.Identity{Name: join.NodeUserPrefix + name, Groups: []string{user.NodesGroup}, Units: stamp}),
		c.sign(pki.Identity{Name: user.KubeProxy, Units: stamp}),
	}
}

func (c cluster) enroll(name string) []*x509.Certificate {
	return c.certify(name, Stamp(name, must(c.registry.Claim(c.Context(), name, "password", false))))
}

// enrollUnstamped signs before it claims, as a server that has not been upgraded does.
func (c cluster) enrollUnstamped(name string) []*x509.Certificate {
	certs := c.certify(name)
	time.Sleep(5 * time.Second)
	must(c.registry.Claim(c.Context(), name, "password", false))
	return certs
}

func (c cluster) register(name string) {
	must(c.client.CoreV1().Nodes().Create(c.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}},
		metav1.CreateOptions{}))
	synctest.Wait()
}

func (c cluster) remove(name string) {
	if err := c.client.CoreV1().Nodes().Delete(c.Context(), name, metav1.DeleteOptions{}); err != nil {
		c.Fatal(err)
	}
	synctest.Wait()
}

// expect leaves a request in progress for each certificate that is admitted.
func (c cluster) expect(what string, certs []*x509.Certificate, want error) (requests []context.Context) {
	c.Helper()
	for _, cert := range certs {
		request, _, err := c.gate.Admit(c.Context(), cert, false)
		if !errors.Is(err, want) {
			c.Fatalf("%s, %s: got %v, want %v", what, cert.Subject.CommonName, err, want)
		}
		requests = append(requests, request)
	}
	return requests
}

func (c cluster) expectEnded(requests []context.Context, want bool) {
	c.Helper()
	for _, request := range requests {
		if ended := request.Err() != nil; ended != want {
			c.Errorf("a request has ended: got %t, want %t", ended, want)
		}
	}
}

func TestCertificatesEndWithTheirNode(t *testing.T) {
	for name, enroll := range map[string]func(cluster,
		string) []*x509.Certificate{"stamped": cluster.enroll, "unstamped": cluster.enrollUnstamped} {
		t.Run(name, func(t *testing.T) {
			inCluster(t, func(c cluster) {
				leaver, stayer := enroll(c, "leaver"), enroll(c, "stayer")
				c.expect("before it registers", leaver, nil)
				c.register("leaver")
				c.register("stayer")
				time.Sleep(time.Hour)
				leaving, staying := c.expect("a member", leaver, nil), c.expect("a member", stayer, nil)

				c.remove("leaver")
				c.expectEnded(leaving, true)
				c.expect("after the deletion", leaver, ErrRevoked)
				again := c.enroll("leaver")
				c.register("leaver")
				c.expect("the new certificates", again, nil)
				c.expect("the old certificates", leaver, ErrRevoked)
				for cert, want := range map[*x509.Certificate]bool{again[0]: true, leaver[0]: false} {
					credential, _ := CredentialOf(cert)
					if holds := must(c.registry.Holds(c.Context(), credential, "password")); holds != want {
						c.Errorf("a certificate and the password hold the name: got %t, want %t", holds, want)
					}
				}
				c.expectEnded(staying, false)
				c.expect("the other node", stayer, nil)
			})
		})
	}
}

func TestUpgradedNodeKeepsItsEarlierCertificates(t *testing.T) {
	inCluster(t, func(c cluster) {
		earlier := c.enrollUnstamped("agent")
		c.register("agent")
		time.Sleep(time.Hour)
		c.expect("the new ones", c.enroll("agent"), nil)
		c.expect("those that its connections still use", earlier, nil)
	})
}

func TestNoKindOfDeletionLeavesTheClaim(t *testing.T) {
	inCluster(t, func(c cluster) {
		orphaned := c.enroll("orphaned")
		c.register("orphaned")
		claim := must(c.registry.secrets.Get(c.Context(), "orphaned"+secretSuffix, metav1.GetOptions{}))
		claim.OwnerReferences = nil
		must(c.registry.secrets.Update(c.Context(), claim, metav1.UpdateOptions{}))
		c.remove("orphaned")
		c.expect("with --cascade=orphan", orphaned, ErrRevoked)

		replaced := c.enroll("replaced")
		c.register("replaced")
		requests := c.expect("a member", replaced, nil)
		must(c.client.CoreV1().Nodes().Update(c.Context(),
			&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "replaced", UID: "another"}}, metav1.UpdateOptions{}))
		synctest.Wait()
		c.expectEnded(requests, true)
		c.expect("with another Node of that name", replaced, ErrRevoked)

		absent := c.enroll("absent")
		requests = c.expect("before it registers", absent, nil)
		time.Sleep(2*registerTime + time.Minute)
		c.expectEnded(requests, true)
		c.expect("when it never has", absent, ErrRevoked)
	})
}

func TestCertificatesWithoutAClaim(t *testing.T) {
	inCluster(t, func(c cluster) {
		own, other, usersOwn := c.certify("server", Stamp("server", "")), c.certify("other",
			Stamp("other", "")), c.certify("virtual")[:1]
		c.expect("this server's node, about to register", own, nil)
		c.expect("a user's kubelet without a Node", usersOwn, ErrRevoked)
		for _, name := range []string{"server", "other", "virtual"} {
			c.register(name)
		}
		time.Sleep(time.Hour)
		c.expect("this server's node", own, nil)
		c.expect("another server's", other, ErrRevoked)
		c.expect("a user's kubelet", usersOwn, nil)
		c.remove("server")
		c.expect("this server's deleted node", own, ErrRevoked)
		c.expect("a user", []*x509.Certificate{c.sign(pki.Identity{Name: "system:admin"})}, nil)
	})
}

func TestMembersCostNoRequests(t *testing.T) {
	inCluster(t, func(c cluster) {
		certs := c.enroll("agent")
		c.register("agent")
		c.client.ClearActions()
		c.expect("a member", certs, nil)
		if actions := c.client.Actions(); len(actions) > 0 {
			c.Errorf("the gate asked the API: %v", actions)
		}
	})
}

func TestStampsReadBack(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		node, claim := fmt.Sprintf("n%x.%d-x", random.Uint64(),
			random.IntN(100)), types.UID(fmt.Sprintf("%x", random.Uint64())[:random.IntN(8)])
		got, ofANode := CredentialOf(&x509.Certificate{
			Subject: pkix.Name{OrganizationalUnit: []string{"other", Stamp(node, claim)}},
		})
		if !ofANode || !got.stamped || got.Node != node || got.claim != claim {
			t.Fatalf("%s and %s came back as %+v", node, claim, got)
		}
	}
}
