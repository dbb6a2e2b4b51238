package cluster

import (
	"context"
	"crypto"
	"errors"
	"fmt"
	"os"
	"time"

	"knarr/internal/base/atomicfile"
	"knarr/internal/base/pki"
	"knarr/internal/base/retry"
	"knarr/internal/base/textfile"
	"knarr/internal/options"
	"knarr/internal/store/datastore"
	"knarr/internal/store/vault"
	"knarr/pkg/daemons/config"
)

// create stores a new cluster's vault, and returns it as stored. Of several servers that
// start at once, one succeeds, and the others take its credentials at their next try.
func (c *Cluster) create(ctx context.Context, id string) ([]byte, error) {
	control := c.control
	if isInitialized(control) {
		return nil, retry.Permanent(fmt.Errorf("this server has a cluster, but %s holds none. "+
			"Check --datastore-endpoint; to move the cluster there, use knarr snapshot restore. "+
			"To start an empty cluster instead, remove %s", c.store.Kind, marker(control)))
	}
	state, err := firstState(control, id, c.store.Kind)
	if err != nil {
		return nil, retry.Permanent(err)
	}
	// The token is on disk before anything is sealed with it.
	if err := errors.Join(checkGivenTokens(control, state), writeTokens(control, state)); err != nil {
		return nil, retry.Permanent(err)
	}
	key := vault.NewKey()
	stored, err := vault.Sealed{}.With(key, state)
	if err != nil {
		return nil, err
	}
	switch won, err := c.store.Swap(ctx, vault.StoreKey, stored, 0); {
	case err != nil:
		return nil, err
	case !won:
		return nil, errors.New("another server has just founded the cluster")
	}
	return stored, key.Save(control)
}

// firstState is what a new cluster's vault holds. id is that of the server that creates it.
func firstState(control *config.Control, id string, kind datastore.Kind) (vault.State, error) {
	files, err := ensureCredentials(control)
	if err != nil {
		return vault.State{}, err
	}
	state := vault.State{Files: files, Token: firstToken(control), TokenSince: time.Now().UTC().Truncate(time.Second)}
	state.Settings, _, err = options.Agreement{}.With(id, control.ClusterWide, false)
	// More people than this server's root can read an external datastore and its backups.
	encryptByDefault := kind.IsExternal() && !control.PlainSecrets && !control.HasOwnEncryption()
	if control.EncryptSecrets || encryptByDefault {
		// There are no Secrets to rewrite, and no other servers to wait for.
		state.Encryption.AddKey(control.EncryptProvider)
		state.Encryption.Stage = vault.StageFinished
	}
	return state, err
}

// ensureCredentials creates what the user has not supplied for a new cluster.
func ensureCredentials(control *config.Control) (map[string][]byte, error) {
	_, err := loadOrCreateKey(control.Runtime.ServiceKey)
	for name, files := range authorities(control) {
		if err == nil {
			err = ensureCA("knarr-"+name, files)
		}
	}
	contents := map[string][]byte{}
	for name, path := range sharedFiles(control) {
		if err == nil {
			contents[name], err = textfile.Read(path, maxCredentialBytes)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("%w. knarr never replaces a CA or the service account key: "+
			"correct the file, or restore it from a backup", err)
	}
	return contents, os.Chmod(control.Runtime.TLSDir, 0o700)
}

// ensureCA writes the key first, so an interrupted first start can be resumed.
func ensureCA(name string, files pki.Pair) error {
	if !atomicfile.Exists(files.Cert) {
		key, err := loadOrCreateKey(files.Key)
		if err != nil {
			return err
		}
		if err := pki.CreateCA(files.Cert, name, key); err != nil {
			return err
		}
	}
	_, err := pki.LoadCA(files.Cert, files.Key)
	return err
}

func loadOrCreateKey(path string) (crypto.Signer, error) {
	if atomicfile.Exists(path) {
		return pki.LoadKey(path)
	}
	return pki.CreateKey(path)
}
