package cluster

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/pbkdf2"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"strings"
	"sync"
	"testing"

	"knarr/internal/base/atomicfile"
	"knarr/internal/protocol/token"
	"knarr/internal/store/datastore"
	"knarr/internal/store/etcd"
	"knarr/internal/store/k3sdata"
	"knarr/internal/store/vault"
	"knarr/pkg/daemons/config"
)

const k3sRevision = 5000

func blankServer(t *testing.T, secret string) *config.Control {
	control := &config.Control{DataDir: t.TempDir(), Token: secret}
	control.SetDefaults()
	return control
}

// k3sBackup returns a state.db whose token is "secret", and the cluster's CA.
func k3sBackup(t *testing.T, objects ...datastore.Record) (path string, ca []byte) {
	k3s := blankServer(t, "")
	own, filesErr := ensureCredentials(k3s)
	files := map[string][]byte{"ServiceKey": own[vault.ServiceKey]}
	for _, name := range []string{"ServerCA", "ClientCA", "RequestHeaderCA", "ETCDServerCA", "ETCDPeerCA"} {
		files[name], files[name+"Key"] = own["server-ca.crt"], own["server-ca.key"]
	}
	plain, jsonErr := json.Marshal(files)
	key, keyErr := pbkdf2.Key(sha1.New, "secret", []byte("salt"), 4096, 32)
	block, blockErr := aes.NewCipher(key)
	box, boxErr := cipher.NewGCMWithRandomNonce(block)
	sum := sha256.Sum256([]byte("secret"))
	objects = append(objects, datastore.Record{
		Key:   fmt.Sprintf("/bootstrap/%x", sum[:6]),
		Value: base64.StdEncoding.AppendEncode([]byte("salt:"), box.Seal(nil, nil, plain, nil)),
	})
	_, err := datastore.ImportSQL(t.Context(), k3s, datastore.Dump{
		Revision: k3sRevision, Records: func(yield func(datastore.Record, error) bool) {
			for i := 0; i < len(objects) && yield(objects[i], nil); i++ {
			}
		},
	}, "")
	if err := errors.Join(filesErr, jsonErr, keyErr, blockErr, boxErr, err); err != nil {
		t.Fatal(err)
	}
	return datastore.SQLiteFile(k3s), own["server-ca.crt"]
}

func TestABackupOfK3sBecomesTheCluster(t *testing.T) {
	event := datastore.Record{Key: "/registry/events/default/e", Value: []byte("event"), TTL: 3600}
	backup, ca := k3sBackup(t, event)
	control, quiet := blankServer(t, "wrong"), slog.New(slog.DiscardHandler)
	err := Restore(t.Context(), quiet, control, backup)
	if !strings.Contains(fmt.Sprint(err), "--token") || atomicfile.Exists(control.ServerDir()) {
		t.Fatalf("a wrong token gave %v", err)
	}

	// The second import ends while the first one's result is being replaced.
	control.Token = "secret"
	firstErr := Restore(t.Context(), quiet, control, backup)
	var cut sync.WaitGroup
	cut.Go(func() {
		err := Restore(t.Context(), slog.New(slog.NewTextHandler(fatalLog("the old data is kept"), nil)), control, backup)
		t.Errorf("the import was not interrupted: %v", err)
	})
	cut.Wait()
	if err := errors.Join(firstErr, Restore(t.Context(), quiet, control, backup)); err != nil {
		t.Fatal(err)
	}
	var keys []string
	var state vault.State
	err = datastore.ExportSQL(t.Context(), control, datastore.SQLite, func(dump datastore.Dump) error {
		for record, err := range dump.Records {
			if record.Key == vault.StoreKey {
				sealed, _ := vault.Parse(record.Value)
				state, err = sealed.Open(vault.SavedKey(control))
			}
			if err != nil || dump.Revision < k3sRevision+revisionLeap {
				return fmt.Errorf("at revision %d: %w", dump.Revision, err)
			}
			keys = append(keys, fmt.Sprint(record.Key, " ", record.TTL))
		}
		return nil
	})
	if got := strings.Join(keys, ", "); err != nil || got != "/knarr/vault 0, "+event.Key+" 3600" {
		t.Errorf("the datastore has %s: %v", got, err)
	}
	onDisk, _ := os.ReadFile(control.Runtime.ServerCA)
	written, _ := token.Read(control.Runtime.TokenFile)
	want := token.Token{CAHash: token.HashCA(ca), User: token.ServerUser, Secret: "secret"}
	if !bytes.Equal(onDisk, ca) || !bytes.Equal(state.Files["server-ca.crt"], ca) || written != want {
		t.Error("the CA or the token is not that of k3s")
	}

	control = blankServer(t, "secret")
	control.ClusterInit = true
	if err := Restore(t.Context(), quiet, control, backup); err != nil || !etcd.HasData(control) {
		t.Errorf("into etcd: %v", err)
	}
}

func TestAnImportFailsIfK3sWritesMeanwhile(t *testing.T) {
	backup, _ := k3sBackup(t, datastore.Record{Key: "/registry/a"})
	source := k3sdata.Source{File: backup, Scratch: t.TempDir()}
	revision, err := source.Revision(t.Context())
	if err := errors.Join(err, checkIsUnchanged(t.Context(), source, revision)); err != nil {
		t.Fatal(err)
	}
	if err := checkIsUnchanged(t.Context(), source, revision-1); !errors.Is(err, errK3sRuns) {
		t.Errorf("got %v", err)
	}
	err = source.Read(t.Context(), func(data *k3sdata.Data) error {
		records := k3sRecords(data, nil, func() error { return io.ErrNoProgress })
		_, err := etcd.Seed(t.TempDir(), datastore.Dump{Records: records})
		return err
	})
	if !errors.Is(err, io.ErrNoProgress) {
		t.Errorf("the check did not stop the import: %v", err)
	}
}
