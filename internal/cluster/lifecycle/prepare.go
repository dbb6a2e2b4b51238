package lifecycle

import (
	"errors"
	"fmt"
	"log/slog"
	"os"

	"knarr/internal/atomicfile"
	"knarr/internal/cluster/datastore"
	"knarr/internal/cluster/etcd"
	"knarr/internal/cluster/vault"
	"knarr/internal/join"
	"knarr/internal/options"
	"knarr/pkg/daemons/config"
)

// Prepare finishes a restore that was interrupted, and refuses options that
// contradict what is on disk. It reports whether the server has yet to Join.
func Prepare(log *slog.Logger, control *config.Control) (mustJoin bool, err error) {
	if err := finishMoves(log, control); err != nil {
		return false, err
	}
	kind, hasEtcd, hasSQLite := datastore.KindOf(control), etcd.HasData(control), atomicfile.Exists(datastore.SQLiteFile(control))
	switch {
	case atomicfile.Exists(etcd.RemovedMarker(control)):
		return false, Removed(control)
	case kind.IsExternal() && (hasEtcd || hasSQLite):
		return false, fmt.Errorf("this server's cluster is in %s: remove --datastore-endpoint, or move the cluster there with knarr snapshot save and restore",
			control.Datastore.Dir)
	case control.JoinURL != "" && hasSQLite && !hasEtcd:
		return false, fmt.Errorf("this server has a cluster of its own: remove --server, or to give that cluster up, move %s away", control.Datastore.Dir)
	case kind != datastore.EmbeddedEtcd && (len(control.ExtraEtcdArgs) > 0 || control.EtcdExposeMetrics):
		return false, errors.New("--etcd-arg and --etcd-expose-metrics are for embedded etcd: remove them, or add --cluster-init")
	}
	os.Remove(resetFlag(control))
	mustJoin = control.JoinURL != "" && !hasEtcd && (kind == datastore.EmbeddedEtcd || !isInitialized(control))
	if mustJoin && len(knownSecrets(control)) == 0 {
		return false, errors.New("to join, a server needs the token in server/token of another: set --token, --token-file or KNARR_TOKEN")
	}
	return mustJoin, nil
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
