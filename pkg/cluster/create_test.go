package cluster

import (
	"bytes"
	"encoding/base64"
	"errors"
	"log/slog"
	"net/url"
	"testing"

	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"

	"knarr/internal/store/vault"
	"knarr/pkg/daemons/config"
)

const sharedToken = "the-shared-token"

// externalEtcd returns the endpoint of an empty datastore.
func externalEtcd(t *testing.T) string {
	t.Helper()
	settings := embed.NewConfig()
	settings.Dir, settings.UnsafeNoFsync, settings.TickMs, settings.ElectionMs = t.TempDir(), true, 10, 100
	settings.ListenClientUrls, settings.ListenPeerUrls = []url.URL{{Scheme: "http", Host: "127.0.0.1:0"}}, nil
	settings.EnableGRPCGateway, settings.ZapLoggerBuilder = false, embed.NewZapLoggerBuilder(zap.NewNop())
	running, err := embed.StartEtcd(settings)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(running.Close)
	<-running.Server.ReadyNotify()
	return "http://" + running.Clients[0].Addr().String()
}

// enterWith starts a server's datastore, and returns its vault both opened and as stored.
func enterWith(t *testing.T, endpoint, dataDir string, control config.Control) (vault.Encryption, []byte) {
	t.Helper()
	control.DataDir, control.Token, control.Datastore.Endpoint = dataDir, sharedToken, endpoint
	control.SetDefaults()
	cluster, err := Open(t.Context(), slog.New(slog.DiscardHandler), &control)
	if err != nil {
		t.Fatal(err)
	}
	defer cluster.Close()
	state, err := vault.Vault{Store: cluster.store, Key: cluster.key}.Read(t.Context())
	stored, _, getErr := cluster.store.Get(t.Context(), vault.StoreKey)
	if err := errors.Join(err, getErr); err != nil {
		t.Fatal(err)
	}
	return state.Encryption, stored
}

func TestANewClusterOnAnExternalDatastoreEncryptsSecrets(t *testing.T) {
	endpoint := externalEtcd(t)
	founded, stored := enterWith(t, endpoint, t.TempDir(), config.Control{})
	if len(founded.Keys) != 1 || founded.Stage != vault.StageFinished {
		t.Fatalf("it has %d keys, at the stage %q", len(founded.Keys), founded.Stage)
	}
	key := founded.Keys[0].Secret
	joined, _ := enterWith(t, endpoint, t.TempDir(), config.Control{PlainSecrets: true})
	if len(joined.Keys) != 1 || !bytes.Equal(joined.Keys[0].Secret, key) {
		t.Error("a server that joined has changed the keys")
	}

	sealed, err := vault.Parse(stored)
	if err != nil {
		t.Fatal(err)
	}
	readable := bytes.Join([][]byte{stored, sealed.Key, sealed.State}, nil)
	for _, secret := range [][]byte{key, base64.StdEncoding.AppendEncode(nil, key), []byte(sharedToken)} {
		if bytes.Contains(readable, secret) {
			t.Error("the datastore shows the key or the token")
		}
	}
	if _, err := sealed.Unlock("another-token"); !errors.Is(err, vault.ErrWrongKey) {
		t.Errorf("another token gives %v", err)
	}
}

func TestAClusterFoundedWithoutEncryptionKeepsItsSetting(t *testing.T) {
	for name, founder := range map[string]config.Control{
		"turned off": {PlainSecrets: true},
		"own keys":   {ExtraAPIArgs: []string{"encryption-provider-config=/etc/keys.yaml"}},
	} {
		t.Run(name, func(t *testing.T) {
			endpoint, first := externalEtcd(t), t.TempDir()
			founded, _ := enterWith(t, endpoint, first, founder)
			restarted, _ := enterWith(t, endpoint, first, config.Control{})
			joined, _ := enterWith(t, endpoint, t.TempDir(), config.Control{})
			if founded.Enabled() || restarted.Enabled() || joined.Enabled() {
				t.Errorf("encryption when founded: %t, restarted: %t, joined: %t",
					founded.Enabled(), restarted.Enabled(), joined.Enabled())
			}
		})
	}
}
