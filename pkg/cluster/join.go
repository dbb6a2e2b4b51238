package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"

	"knarr/internal/base/retry"
	"knarr/internal/node/enroll"
	"knarr/internal/options"
	"knarr/internal/protocol/join"
	"knarr/internal/protocol/token"
	"knarr/internal/release/version"
	"knarr/internal/store/datastore"
	"knarr/internal/store/etcd"
	"knarr/internal/store/vault"
	"knarr/pkg/daemons/config"
)

func hasYetToJoin(control *config.Control) bool {
	embedded := datastore.KindOf(control) == datastore.EmbeddedEtcd
	return control.JoinURL != "" && !etcd.HasData(control) && (embedded || !isInitialized(control))
}

// joinServers waits for the server at control.JoinURL, and takes the cluster's credentials from it.
func joinServers(ctx context.Context, log *slog.Logger, control *config.Control, node config.Node) error {
	// A server that has been in the cluster before may have the token only in this file.
	stored, _ := token.Read(control.Runtime.TokenFile)
	client, err := joiningClient(log, control, node, cmp.Or(control.Token, stored.Encode()))
	if err != nil {
		return err
	}
	var offer join.ServerOffer
	err = retry.Until(ctx, log, "the server", func() (err error) {
		offer, err = client.FetchServerOffer(ctx)
		return err
	})
	if err != nil {
		return err
	}
	return acceptOffer(log, control, offer)
}

// acceptOffer takes the credentials and settings that another server has sent.
func acceptOffer(log *slog.Logger, control *config.Control, offer join.ServerOffer) error {
	if version.IsTooFar(offer.Version) {
		return fmt.Errorf("%s runs %s, and servers may differ by one minor version: install that one",
			control.JoinURL, offer.Version)
	}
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
	if err != nil {
		return err
	}
	trial := state
	delete(trial.Settings.Given, id)
	if _, err := agree(control, &trial, id, true); err != nil {
		return err
	}
	return errors.Join(key.Save(control), Install(log, control, state))
}

// JoinEtcd has the server at control.JoinURL add this one to embedded etcd, and returns its answer.
func JoinEtcd(
	ctx context.Context, log *slog.Logger, control *config.Control, node config.Node, peerURL string,
) (string, error) {
	own, err := token.Read(control.Runtime.TokenFile)
	if err != nil {
		return "", err
	}
	client, err := joiningClient(log, control, node, own.Encode())
	if err != nil {
		return "", err
	}
	return client.JoinEtcd(ctx, peerURL)
}

func joiningClient(log *slog.Logger, control *config.Control, node config.Node, secret string) (*enroll.Client, error) {
	node.ServerAddress, node.Token = control.JoinURL, secret
	return enroll.NewClient(log, &node)
}
