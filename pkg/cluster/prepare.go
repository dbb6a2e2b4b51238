package cluster

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"

	"knarr/internal/base/atomicfile"
	"knarr/internal/options"
	"knarr/internal/protocol/join"
	"knarr/internal/protocol/token"
	"knarr/internal/store/datastore"
	"knarr/internal/store/etcd"
	"knarr/internal/store/vault"
	"knarr/pkg/daemons/config"
)

// Prepare finishes a restore that was interrupted, and refuses options that
// contradict what is on disk. It reports whether the server has yet to Join.
func Prepare(log *slog.Logger, control *config.Control) (mustJoin bool, err error) {
	if err := finishMoves(log, control); err != nil {
		return false, err
	}
	if err := checkDatastore(control); err != nil {
		return false, err
	}
	os.Remove(resetFlag(control))
	return hasYetToJoin(control), nil
}

// Check says why the server would refuse its options or its tokens, and changes nothing.
func Check(control *config.Control) error {
	return errors.Join(checkDatastore(control), checkTokensOnDisk(control))
}

func hasYetToJoin(control *config.Control) bool {
	embedded := datastore.KindOf(control) == datastore.EmbeddedEtcd
	return control.JoinURL != "" && !etcd.HasData(control) && (embedded || !isInitialized(control))
}

func checkDatastore(control *config.Control) error {
	kind, hasEtcd, hasSQLite := datastore.KindOf(control), etcd.HasData(control), atomicfile.Exists(datastore.SQLiteFile(control))
	switch {
	case atomicfile.Exists(etcd.RemovedMarker(control)):
		return Removed(control)
	case kind.IsExternal() && (hasEtcd || hasSQLite):
		return fmt.Errorf("this server's cluster is in %s: remove --datastore-endpoint, or move the cluster there with knarr snapshot save and restore",
			control.Datastore.Dir)
	case control.JoinURL != "" && hasSQLite && !hasEtcd:
		return fmt.Errorf("this server has a cluster of its own: remove --server, or to give that cluster up, move %s away", control.Datastore.Dir)
	case kind != datastore.EmbeddedEtcd && len(control.ExtraEtcdArgs) > 0:
		return errors.New("--etcd-arg is for embedded etcd: remove it, or add --cluster-init")
	case hasYetToJoin(control) && len(knownSecrets(control)) == 0:
		return errors.New("to join, a server needs the token in server/token of another: set --token, --token-file or KNARR_TOKEN")
	}
	return nil
}

// checkTokensOnDisk is checkGivenTokens with the files in place of the vault. Only a
// lone server's files are sure to be up to date.
func checkTokensOnDisk(control *config.Control) error {
	given, _ := token.Parse(control.Token)
	if given.Secret == "" || control.JoinURL != "" || datastore.KindOf(control).IsExternal() {
		return nil
	}
	if given.CAHash != "" && !atomicfile.Exists(control.Runtime.ServerCA) && !atomicfile.Exists(control.Datastore.Dir) {
		return errors.New("the token names another cluster's CA: to start a new cluster, give only the secret after its last colon")
	}
	tokenless := *control
	tokenless.Token = ""
	stored := knownSecrets(&tokenless)
	_, unreadable := token.Read(control.Runtime.TokenFile)
	if unreadable == nil && datastore.KindOf(control) == datastore.SQLite && !slices.Contains(stored, given.Secret) {
		return fmt.Errorf("the token differs from this cluster's: leave it out, or use the one in %s", control.Runtime.TokenFile)
	}
	return nil
}

// Removed is the error of a server whose etcd member is gone.
func Removed(control *config.Control) error {
	return fmt.Errorf("%w. To join again, move %s away and start with --server", etcd.ErrRemoved, datastore.EtcdDir(control))
}

// Join takes the credentials and settings that another server has sent.
func Join(log *slog.Logger, control *config.Control, offer join.ServerOffer) error {
	if theirs, ours := datastore.Kind(offer.Datastore), datastore.KindOf(control); theirs != ours {
		cure := "give this server the same --datastore-endpoint"
		if theirs == datastore.EmbeddedEtcd {
			cure = "remove --datastore-endpoint"
		}
		return fmt.Errorf("%s keeps its cluster in %s: %s", control.JoinURL, theirs, cure)
	}
	id, err := options.ServerID(control)
	if err != nil {
		return err
	}
	// What is left of a cluster here has no datastore any more.
	os.Remove(marker(control))
	key, err := unlock(control, offer.Vault)
	if err != nil {
		return err
	}
	sealed, _ := vault.Parse(offer.Vault) // unlock has parsed it
	state, err := sealed.Open(key)
	if err == nil {
		trial := state
		delete(trial.Settings.Given, id)
		_, err = agree(control, &trial, id, true)
	}
	if err != nil {
		return err
	}
	return errors.Join(key.Save(control), Install(log, control, state))
}
