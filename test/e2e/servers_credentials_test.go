//go:build e2e

package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"knarr/internal/store/snapshot"
)

// snapshotValues takes a snapshot, and returns all that the token shows of it.
func (c *trio) snapshotValues(t *testing.T) string {
	t.Helper()
	copied := filepath.Join(t.TempDir(), "snapshot")
	if err := os.WriteFile(copied, []byte(c.c.ReadFile(saveSnapshot(t, c.c.Host))), 0o600); err != nil {
		t.Fatal(err)
	}
	archive, err := snapshot.Inspect(copied)
	if err != nil {
		t.Fatal(err)
	}
	_, secret, _ := strings.Cut(c.c.ServerToken(), "::server:")
	content, err := archive.Verify(secret)
	if err != nil {
		t.Fatal(err)
	}
	var values strings.Builder
	for record, err := range content.Records() {
		if err != nil {
			t.Fatal(err)
		}
		values.Write(record.Value)
	}
	return values.String()
}

// storedSecret reads from etcd itself.
func (c *trio) storedSecret(name string) string {
	return c.a.Run("env", "ETCDCTL_API=3", "etcdctl", "--endpoints=https://127.0.0.1:2379",
		"--cacert="+tlsDir+"/etcd/server-ca.crt",
		"--cert="+tlsDir+"/etcd/client.crt", "--key="+tlsDir+"/etcd/client.key", "get", "/registry/secrets/default/"+name)
}

func (c *trio) encrypt(t *testing.T) {
	const plain = "open-sesame"
	installUnpacked(t, c.a.Host, "etcd")
	c.a.Kubectl("create", "secret", "generic", "early", "--from-literal=word="+plain)
	assertContains(t, c.storedSecret("early"), plain)
	assertEqual(t, "a snapshot has the plain text", strings.Contains(c.snapshotValues(t), plain), true)
	assertRefused(t, c.b.TryRun("knarr", "secrets-encrypt", "rotate-keys"), "encryption is off")
	words := strings.Fields(assertSucceeded(t, c.b.TryRun("knarr", "secrets-encrypt", "enable"),
		"All Secrets are encrypted"))
	firstKey := words[len(words)-1]
	assertContains(t, c.storedSecret("early"), "k8s:enc:secretbox:v1:"+firstKey)
	assertLacks(t, c.storedSecret("early"), plain)

	assertEqual(t, "a new snapshot has the plain text", strings.Contains(c.snapshotValues(t), plain), false)

	// Each stage of the rotation sees a control plane killed.
	c.a.Run("knarr", "secrets-encrypt", "rotate-keys", "--timeout=0")
	for i, stages := range []string{"prepare|rotate|reencrypt", "rotate|reencrypt", "reencrypt"} {
		awaitOutput(t, c.all()[i].TryRun,
			[]string{"sh", "-c", "knarr secrets-encrypt status | grep -E 'Stage: (" + stages + ")'"})
		killChild(t, c.all()[i].Host, "control-plane")
	}
	awaitCommand(t, c.c.Host, "knarr secrets-encrypt status", []string{"reencrypt_finished, on all servers"})
	assertContains(t, c.storedSecret("early"), "k8s:enc:secretbox:v1:")
	assertLacks(t, c.storedSecret("early"), firstKey)
	for _, s := range c.all() {
		awaitKubectl(t, s.Host, "get secret early -o go-template={{.data.word|base64decode}}", plain)
	}
}

func (c *trio) rotateToken(t *testing.T) {
	old := c.a.ServerToken()
	assertRefused(t, c.b.TryRun("knarr", "token", "rotate", "--token=wrong"), "nothing was changed")
	c.c.process.Stop()
	assertSucceeded(t, c.b.TryRun("knarr", "token", "rotate", "--token", old, "--new-token=second secret"),
		"need the old token, number 1", "server/token.1")
	// c was off at the time, and its arguments still have the old token.
	assertContains(t, c.c.start().ready().process.Log(), "has been rotated")
	for _, s := range c.all() {
		awaitCommand(t, s.Host, "cat "+tokenFile+" "+tokenFile+".1", []string{":second secret\n" + old})
		awaitCommand(t, c.agent, "curl -sk -u 'server:"+old[strings.LastIndex(old, ":")+1:]+"' "+s.ServerURL()+
			"/v1-knarr/config", []string{"the token is wrong"})
		assertLacks(t, s.process.Log(), "second secret")
	}
}
