package cluster

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"

	"knarr/internal/base/retry"
	"knarr/internal/options"
	"knarr/internal/store/datastore"
	"knarr/internal/store/vault"
	"knarr/pkg/daemons/config"
)

// Cluster is an open datastore.
type Cluster struct {
	log     *slog.Logger
	control *config.Control
	store   *datastore.Store
	key     vault.Key
}

// Open creates a cluster's credentials and datastore at first start, and later
// checks and opens them. It never replaces a datastore that is missing or damaged.
// Embedded etcd must be running.
func Open(ctx context.Context, log *slog.Logger, control *config.Control) (*Cluster, error) {
	if datastore.KindOf(control) == datastore.SQLite {
		if err := checkSQLite(control); err != nil {
			return nil, err
		}
	}
	store, err := datastore.Serve(ctx, log, control)
	if err != nil {
		return nil, err
	}
	c := &Cluster{log: log, control: control, store: store}
	if err := retry.Until(ctx, log, "the datastore", func() error { return c.enter(ctx) }); err != nil {
		store.Close()
		return nil, err
	}
	return c, nil
}

// Store is valid until Close.
func (c *Cluster) Store() *datastore.Store { return c.store }

// Close stops serving and closes the database.
func (c *Cluster) Close() error {
	c.store.Close()
	return nil
}

func checkSQLite(control *config.Control) error {
	err := datastore.CheckSQLite(datastore.SQLiteFile(control), isInitialized(control))
	if errors.As(err, new(datastore.Damage)) {
		return retry.Permanent(fmt.Errorf("%w; it was left as it is. "+
			"To recover, run knarr snapshot restore, or salvage a copy with sqlite3's .recover. "+
			"To start an empty cluster instead, move %s away and remove %s", err, control.Datastore.Dir, marker(control)))
	}
	return err
}

// enter takes this server into the datastore's cluster, creating that if there is none.
func (c *Cluster) enter(ctx context.Context) error {
	control := c.control
	id, err := options.ServerID(control)
	if err != nil {
		return err
	}
	stored, revision, err := c.store.Get(ctx, vault.StoreKey)
	if err == nil && revision == 0 {
		stored, err = c.create(ctx, id)
	}
	if err != nil {
		return err
	}
	c.key, err = unlock(control, stored)
	if err != nil {
		return err
	}
	var overruled []string
	state, err := vault.Vault{Store: c.store, Key: c.key}.Update(ctx, func(state *vault.State) (err error) {
		alone := c.store.Kind == datastore.SQLite
		if alone {
			maps.DeleteFunc(state.Settings.Given, func(other string, _ options.Shared) bool { return other != id })
		}
		_, known := state.Settings.Given[id]
		overruled, err = agree(control, state, id, !alone && !known && !isInitialized(control))
		if control.EncryptSecrets && !state.Encryption.Enabled() {
			state.Encryption.AddKey(control.EncryptProvider)
		}
		takeRenewedCAs(control, state)
		ensureIPSECKey(control, state)
		return retry.Permanent(errors.Join(err, checkGivenTokens(control, *state)))
	})
	if err != nil {
		return err
	}
	warnOfOverruled(c.log, control, state, overruled)
	control.IPSECPSK = ipsecKey(control, state)
	if err := errors.Join(c.key.Save(control), Install(c.log, control, state)); err != nil {
		return err
	}
	return markInitialized(control)
}

func agree(control *config.Control, state *vault.State, id string, joining bool) (overruled []string, err error) {
	if joining && control.EncryptSecrets && !state.Encryption.Enabled() {
		return nil, errors.New(`secrets-encryption is "true" here, but "false" in the cluster: ` +
			`first run knarr secrets-encrypt enable on another server`)
	}
	state.Settings, overruled, err = state.Settings.With(id, control.ClusterWide, joining)
	return overruled, err
}

func warnOfOverruled(log *slog.Logger, control *config.Control, state vault.State, overruled []string) {
	for _, difference := range overruled {
		log.Warn(difference + ", as another server has changed it: the cluster's value applies")
	}
	if state.Encryption.Enabled() && control.HasOwnEncryption() {
		log.Warn("your encryption-provider-config replaces the cluster's keys: " +
			"until all Secrets have been written again, it must also list the providers in " +
			control.Runtime.EncryptionConfig)
	}
	if state.Encryption.Enabled() && control.PlainSecrets {
		log.Warn(`secrets-encryption is "false" here, but the cluster encrypts its Secrets, and that stays on`)
	}
	if given := givenSecret(control); given != "" && given != state.Token {
		log.Warn("the token in the configuration has been rotated: remove it, or use the one in " +
			control.Runtime.TokenFile)
	}
}
