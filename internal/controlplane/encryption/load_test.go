package encryption

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"k8s.io/apiserver/pkg/server/options/encryptionconfig/metrics"

	"knarr/internal/store/vault"
	"knarr/pkg/daemons/config"
)

// This also notices if upstream renames the metric that inUse reads.
func TestAServerReportsOnlyWhatItsAPIServerHasLoaded(t *testing.T) {
	metrics.RegisterMetrics()
	var control config.Control
	control.Runtime.EncryptionConfig = filepath.Join(t.TempDir(), "encryption.json")
	state := at(vault.StageRotate, "new")
	v := newVault(t, state, "new")
	for _, c := range []struct {
		loaded  vault.Stage
		lagging []string
	}{{vault.StagePrepare, []string{"one"}}, {vault.StageRotate, nil}} {
		metrics.RecordEncryptionConfigAutomaticReloadSuccess("apiserver", hash(at(c.loaded, "new")))
		err := Load(t.Context(), v, &control, "one", state)
		now, _ := v.Read(t.Context())
		got := Lagging(now.Encryption, []string{"one"})
		if !slices.Equal(got, c.lagging) || (err == nil) != (c.lagging == nil) {
			t.Errorf("with %s loaded: %v lag, and the error is %v", c.loaded, got, err)
		}
		if file, err := os.ReadFile(control.Runtime.EncryptionConfig); !bytes.Equal(file, Config(state)) {
			t.Errorf("with %s loaded: the file has %s, %v", c.loaded, file, err)
		}
	}
}
