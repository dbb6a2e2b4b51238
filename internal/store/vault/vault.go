package vault

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"os"
	"path/filepath"

	"knarr/internal/base/atomicfile"
	"knarr/internal/base/retry"
	"knarr/internal/store/datastore"
	"knarr/pkg/daemons/config"
)

// StoreKey is where the datastore has the vault.
const StoreKey = "/knarr/vault"

// Vault reads and updates the sealed state in a datastore.
type Vault struct {
	Store *datastore.Store
	Key   Key
}

func keyFile(control *config.Control) string {
	return filepath.Join(control.ServerDir(), "cred", "vault.key")
}

// SavedKey returns nil if the server has none.
func SavedKey(control *config.Control) Key {
	key, _ := os.ReadFile(keyFile(control))
	return key
}

// Save keeps the key on the server.
func (k Key) Save(control *config.Control) error { return atomicfile.Write(keyFile(control), k, 0o600) }

// Attach connects to the vault of a server that is running.
func Attach(control *config.Control) (Vault, error) {
	store, err := datastore.Connect(control)
	return Vault{store, SavedKey(control)}, err
}

func (v Vault) read(ctx context.Context) (sealed Sealed, state State, revision int64, err error) {
	stored, revision, err := v.Store.Get(ctx, StoreKey)
	if err == nil && revision == 0 {
		err = errors.New("the datastore holds no cluster")
	}
	if err == nil {
		sealed, err = Parse(stored)
	}
	if err == nil {
		state, err = sealed.Open(v.Key)
	}
	return sealed, state, revision, err
}

// Read returns the present state.
func (v Vault) Read(ctx context.Context) (State, error) {
	_, state, _, err := v.read(ctx)
	return state, err
}

// Update applies change to the present state, again if another has written meanwhile.
func (v Vault) Update(ctx context.Context, change func(*State) error) (State, error) {
	for {
		sealed, state, revision, err := v.read(ctx)
		if err != nil {
			return state, err
		}
		token := state.Token
		before, _ := json.Marshal(state) // it has just been decoded
		if err := change(&state); err != nil {
			return state, err
		}
		if after, err := json.Marshal(state); err != nil || bytes.Equal(before, after) {
			return state, err
		}
		if state.Token != token {
			sealed.Key = nil
		}
		stored, err := sealed.With(v.Key, state)
		if err != nil {
			return state, err
		}
		if swapped, err := v.Store.Swap(ctx, StoreKey, stored, revision); swapped || err != nil {
			return state, err
		}
	}
}

// Follow calls apply with the state now and after each change, until ctx ends or
// apply fails permanently.
func (v Vault) Follow(ctx context.Context, log *slog.Logger, what string, apply func(State) error) error {
	for ctx.Err() == nil {
		var revision int64
		err := retry.Until(ctx, log, what, func() error {
			_, state, read, err := v.read(ctx)
			if err != nil {
				return err
			}
			revision = read
			return apply(state)
		})
		if err != nil {
			return err
		}
		v.Store.AwaitChange(ctx, StoreKey, revision)
	}
	return nil
}
