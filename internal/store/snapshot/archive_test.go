package snapshot

import (
	"bytes"
	"crypto/sha256"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"knarr/internal/store/vault"
)

func archiveOf(t *testing.T, entries ...entry) []byte {
	t.Helper()
	var file bytes.Buffer
	err := writeArchive(&file, Header{Node: "one"}, "secret", func(yield func(entry, error) bool) {
		for _, e := range entries {
			yield(e, nil)
		}
	})
	if err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}

func verified(t *testing.T, file []byte) (*Content, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "snapshot")
	if err := os.WriteFile(path, file, 0o600); err != nil {
		t.Fatal(err)
	}
	archive, err := Inspect(path)
	if err != nil {
		return nil, err
	}
	return archive.Verify("secret")
}

func withVault(t *testing.T) []entry {
	t.Helper()
	key := vault.NewKey()
	sealed, err := vault.Sealed{Key: []byte("unused")}.With(key, vault.State{Token: "secret"})
	if err != nil {
		t.Fatal(err)
	}
	return []entry{{kind: vaultKeyEntry, value: key}, {kind: recordEntry, name: vault.StoreKey, value: sealed}}
}

func TestEntriesComeBackAndCutsAreNoticed(t *testing.T) {
	random := rand.NewChaCha8([32]byte{7})
	for range 500 {
		written := entry{
			entryKind(random.Uint64()), int64(random.Uint64()),
			strings.Repeat("k", int(random.Uint64()%40)), make([]byte, random.Uint64()%300),
		}
		_, _ = random.Read(written.value)
		var stream bytes.Buffer
		if err := written.writeTo(&stream); err != nil {
			t.Fatal(err)
		}
		whole := stream.Bytes()
		if read, err := readEntry(bytes.NewReader(whole)); err != nil || !reflect.DeepEqual(read, written) {
			t.Fatalf("wrote %v, read %v, %v", written, read, err)
		}
		if _, err := readEntry(bytes.NewReader(whole[:1+random.Uint64()%uint64(len(whole)-1)])); err == nil ||
			err.Error() == "EOF" {
			t.Fatalf("a cut of %v gave %v", written, err)
		}
	}
}

func TestChangesAreNoticedEvenWithAMatchingChecksum(t *testing.T) {
	whole := archiveOf(t, withVault(t)...)
	if content, err := verified(t, whole); err != nil || content.State.Token != "secret" {
		t.Fatalf("the whole archive: %v", err)
	}
	body := whole[:len(whole)-sha256.Size]
	for name, changed := range map[string][]byte{
		"header": bytes.Replace(body, []byte(`"one"`), []byte(`"two"`), 1),
		"end":    append(bytes.Clone(body[:len(body)-1]), ^body[len(body)-1]),
		"cut":    bytes.Clone(body[:len(body)-20]),
	} {
		sum := sha256.Sum256(changed)
		if _, err := verified(t, append(changed, sum[:]...)); err == nil || !strings.Contains(err.Error(), "is damaged") {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestFilesStayInTheirDirectories(t *testing.T) {
	for _, name := range []string{"token", "manifests/../token", "/etc/passwd"} {
		if _, err := verified(t, archiveOf(t, append(withVault(t),
			entry{kind: fileEntry, name: name})...)); err == nil || !strings.Contains(err.Error(), name) {
			t.Errorf("%s: %v", name, err)
		}
	}
}
