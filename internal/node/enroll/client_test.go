package enroll

import (
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"testing"

	"knarr/internal/base/retry"
	"knarr/internal/protocol/join"
	"knarr/internal/protocol/tunnel"
	"knarr/pkg/daemons/config"
)

func TestANodeJoinsAndRemembers(t *testing.T) {
	server, dir := startServer(t, join.APIName), t.TempDir()
	client := clientIn(t, dir, server, server.token())
	if client.HasCertificates() {
		t.Error("a new node has certificates")
	}
	_, err := client.FetchSettings(t.Context())
	must(t, err, client.RenewCertificates(t.Context()))
	request := server.last.Load()
	user, secret, _ := request.BasicAuth()
	if user != "node" || secret != "hush" || request.Header.Get(join.NodePasswordHeader) != client.password {
		t.Errorf("the request has the headers %v", request.Header)
	}

	server.Close()
	again := clientIn(t, dir, server, server.token())
	if settings, found := again.RememberedSettings(); !found || settings.ClusterDomain != "test.local" {
		t.Errorf("it remembers %+v, %t", settings, found)
	}
	if again.password != client.password {
		t.Error("the node's password has changed")
	}
	if err := again.RenewCertificates(t.Context()); err != nil {
		t.Errorf("fresh certificates are renewed: %v", err)
	}
	again.node.AgentConfig.NodeName = "n2"
	if name, sameMachine := FormerName(again.node); again.HasCertificates() || name != "n1" || !sameMachine {
		t.Errorf("after a rename, the former name is %q, %t", name, sameMachine)
	}
	must(t, os.Remove(passwordFile(again.node)))
	if _, sameMachine := FormerName(again.node); sameMachine {
		t.Error("a copy of the data directory counts as the same machine")
	}
}

func TestSecretsGoOnlyToTheVerifiedServer(t *testing.T) {
	own, other, kubelet := startServer(t, join.APIName), startServer(t, join.APIName), startServer(t, "n2")
	for _, c := range []struct {
		name      string
		server    *mockServer
		token     string
		joined    bool
		want      string
		permanent bool
	}{
		{"a full token", own, own.token(), false, "", false},
		{"a short token", own, "hush", false, "", false},
		{"another cluster's token", other, own.token(), false, "the CA hash in the token", true},
		{"a short token after joining another cluster", other, "hush", true, "has another CA than", true},
		{"a full token moves the node", other, other.token(), true, "", false},
		{"a kubelet's certificate", kubelet, kubelet.token(), false, "but not the API's", false},
	} {
		dir := t.TempDir()
		if c.joined {
			must(t, clientIn(t, dir, own, own.token()).FetchCertificates(t.Context()))
		}
		c.server.secrets.Store(0)
		_, err := clientIn(t, dir, c.server, c.token).FetchSettings(t.Context())
		if !matches(err, c.want) || retry.IsPermanent(err) != c.permanent {
			t.Errorf("%s: got %v, permanent: %t", c.name, err, retry.IsPermanent(err))
		}
		if sent := c.server.secrets.Load() > 0; sent != (c.want == "") {
			t.Errorf("%s: secrets were sent: %t", c.name, sent)
		}
	}
}

func TestWhichRefusalsAreFinal(t *testing.T) {
	server := startServer(t, join.APIName)
	client := clientIn(t, t.TempDir(), server, server.token())
	client.Resume("uid-1")
	for _, c := range []struct {
		status    int32
		want      string
		permanent bool
	}{
		{http.StatusBadRequest, "refused: no thanks", true},
		{http.StatusUnauthorized, "refused: no thanks", true},
		{http.StatusForbidden, "refused: no thanks", true},
		{http.StatusGone, ErrDeleted.Error(), true},
		{http.StatusTooManyRequests, "(429 Too Many Requests)", false},
		{http.StatusServiceUnavailable, "(503 Service Unavailable)", false},
		{http.StatusFound, "(302 Found)", false},
	} {
		server.status.Store(c.status)
		_, err := client.FetchSettings(t.Context())
		_, tunnelErr := client.Upgrade(t.Context(), server.address(), tunnel.Protocol)
		for _, err := range []error{err, tunnelErr} {
			if !matches(err, c.want) || retry.IsPermanent(err) != c.permanent {
				t.Errorf("%d: got %v, permanent: %t", c.status, err, retry.IsPermanent(err))
			}
		}
		if uid := server.last.Load().Header.Get(join.NodeUIDHeader); uid != "uid-1" {
			t.Errorf("%d: the Node's UID is %q", c.status, uid)
		}
	}
}

func TestRememberedServersStandInForTheGivenOne(t *testing.T) {
	given, stranger := startServer(t, join.APIName), startServer(t, join.APIName)
	second := httptest.NewUnstartedServer(&mockServer{ca: given.ca})
	second.TLS = given.TLS.Clone()
	second.StartTLS()
	defer second.Close()
	given.status.Store(http.StatusServiceUnavailable)
	dir := t.TempDir()
	client := clientIn(t, dir, given, given.token())

	must(t, RememberServers(client.node, []string{stranger.address()}))
	if _, err := client.FetchSettings(t.Context()); !matches(err, "503") || stranger.secrets.Load() > 0 {
		t.Errorf("with another cluster at a remembered address: %v", err)
	}
	remembered := []string{stranger.address(), given.address(), second.Listener.Addr().String()}
	must(t, RememberServers(client.node, remembered))
	if got := Servers(client.node); !slices.Equal(got, []string{remembered[1], remembered[0], remembered[2]}) {
		t.Errorf("the servers are %v", got)
	}
	if _, err := client.FetchSettings(t.Context()); err != nil {
		t.Errorf("with a second server: %v", err)
	}
	must(t, os.WriteFile(dir+"/token", []byte(given.token()), 0o600))
	client.BesideServer(dir + "/token")
	if _, err := client.FetchSettings(t.Context()); !matches(err, "503") {
		t.Errorf("a server's own node turns to another server: %v", err)
	}
}

func TestAServerJoins(t *testing.T) {
	server := startServer(t, join.APIName)
	client := clientIn(t, t.TempDir(), server, server.token())
	offer, offerErr := client.FetchServerOffer(t.Context())
	members, err := client.JoinEtcd(t.Context(), "https://192.0.2.2:2380")
	must(t, offerErr, err)
	if offer.Datastore != "etcd" || members != "n1=https://192.0.2.2:2380" {
		t.Errorf("got %+v and %q", offer, members)
	}
}

func TestTheHostsIdentity(t *testing.T) {
	for _, c := range []struct{ content, want, problem string }{
		{"abc\r\n", "abc", ""}, {"", "", "is damaged"}, {"a b", "a b", "is damaged"},
	} {
		node := &config.Node{AgentConfig: config.Agent{NodeConfigPath: t.TempDir()}}
		must(t, os.WriteFile(node.AgentConfig.NodeConfigPath+"/id", []byte(c.content), 0o600))
		if got, err := NodeID(node); got != c.want || !matches(err, c.problem) {
			t.Errorf("%q: got %q, %v", c.content, got, err)
		}
	}
}
