package cluster

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"knarr/internal/base/atomicfile"
	"knarr/internal/protocol/token"
	"knarr/internal/release/version"
	"knarr/internal/store/datastore"
	"knarr/internal/store/etcd"
	"knarr/internal/store/k3sdata"
	"knarr/internal/store/snapshot"
	"knarr/internal/store/vault"
	"knarr/pkg/daemons/config"
)

// origin is the cluster that a restoration brings in.
type origin struct {
	state    vault.State
	key      vault.Key
	records  iter.Seq2[datastore.Record, error]
	revision int64
	// The rest is known only of knarr's own snapshots.
	created    time.Time
	node       string
	stageFiles func(control *config.Control, staging string) (names []string, err error)
	volumes    snapshot.VolumePlan
}

// restoration builds a server's new data beside the old.
type restoration struct {
	origin
	log     *slog.Logger
	control *config.Control
	// aside names the directories and the table that get the old data.
	aside    string
	incoming []move
}

func newRestoration(log *slog.Logger, control *config.Control, from origin) *restoration {
	return &restoration{origin: from, log: log, control: control, aside: "old-" + timestamp()}
}

// Restore makes a stopped or blank server that of a snapshot, given by path or
// name. It changes nothing unless the whole snapshot can be read, and deletes nothing.
func Restore(ctx context.Context, log *slog.Logger, control *config.Control, given string) error {
	return RestoreOnto(ctx, log, control, given, nil)
}

// RestoreOnto is Restore, with new nodes for volumes. Each is OLD=NEW, or just NEW for all other volumes.
func RestoreOnto(ctx context.Context, log *slog.Logger, control *config.Control, given string, nodes []string) error {
	path, err := snapshot.Keeper{Log: log, Control: control}.Find(ctx, given)
	if err != nil {
		return err
	}
	if k3sdata.IsBackup(path) {
		if len(nodes) > 0 {
			return errors.New("a backup of k3s has no volumes: leave out --node")
		}
		return ImportK3s(ctx, log, control, k3sdata.Source{File: path})
	}
	archive, err := snapshot.Inspect(path)
	if err != nil {
		return err
	}
	if version.IsTooFar(archive.Version) {
		return fmt.Errorf("%s took this snapshot, which is more than one minor version away: "+
			"restore it with that version, and upgrade from there", archive.Version)
	}
	content, err := archive.Verify(knownSecrets(control)...)
	if err != nil {
		return fmt.Errorf("%w; nothing was changed", err)
	}
	if err := finishMoves(log, control); err != nil {
		return err
	}
	if err := takeNextKeyring(control); err != nil {
		return err
	}
	volumes, err := planVolumes(control, content, nodes)
	if err != nil {
		return fmt.Errorf("%w; nothing was changed", err)
	}
	// The settings stay in effect, although the servers that gave them may be gone.
	content.State.Settings.Given, content.State.Encryption.Loaded = nil, nil
	if keepNewerCAs(vault.SavedKeyring(control), &content.State) {
		log.Info("the CAs have been rotated since this snapshot, and the newer ones stay")
	}
	resumeRotation(&content.State)
	keepNewerToken(control, content)
	kind := datastore.KindOf(control)
	r := newRestoration(log, control, origin{
		state: content.State, key: content.Key,
		records:  withoutEmptyVolumes(content.Records(), volumes.Set, datastore.APIPrefix(control)),
		revision: content.Revision, created: content.Created, node: content.Node, stageFiles: content.StageFiles,
		volumes: volumes,
	})
	if err := r.run(ctx); err != nil {
		return err
	}
	log.Info(fmt.Sprintf("restored the cluster as it was on %s, into %s", archive.Created.Format(time.RFC3339), kind))
	reportVolumes(ctx, log, control, content)
	if kind == datastore.EmbeddedEtcd {
		log.Warn("any other servers still have the old cluster: stop them before you start this one, then move their " +
			datastore.EtcdDir(control) + " away and start them with --server")
	} else if kind == datastore.SQLite && archive.Datastore != kind {
		log.Info("for more servers to join, start with --cluster-init")
	}
	return nil
}

// keepNewerToken keeps a restore from undoing a rotation that this server knows of.
func keepNewerToken(control *config.Control, content *snapshot.Content) {
	file, state, former := control.Runtime.TokenFile, &content.State, formerSecrets(control)
	current, readErr := token.Read(file)
	info, statErr := os.Stat(file)
	if readErr != nil || statErr != nil || !hasHadCA(*state, current.CAHash) || !slices.Contains(former, state.Token) {
		return
	}
	state.Token, state.FormerTokens = current.Secret, former
	state.TokenSince = info.ModTime().UTC().Truncate(time.Second)
	content.Vault.Key = nil
}

func (r *restoration) run(ctx context.Context) error {
	control := r.control
	homes := []string{control.ServerDir(), control.Datastore.Dir, datastore.EtcdDir(control)}
	removeStaged := func() {
		for _, home := range homes {
			os.RemoveAll(filepath.Join(home, stagingName))
		}
	}
	removeStaged()
	files, err := r.stageCredentials()
	var lacking []move
	if err == nil && r.stageFiles != nil {
		lacking, err = r.stageUsersFiles()
	}
	if err == nil {
		err = r.stageDatastore(ctx)
	}
	if err != nil {
		removeStaged()
		return err
	}
	// Each may be a disk of its own, so the old data stays on its disk.
	var moves []move
	etcdFiles := []string{datastore.EtcdMemberDir(control), etcd.RemovedMarker(control)}
	for i, paths := range [][]string{files, sqliteFiles(control), etcdFiles} {
		aside := filepath.Join(homes[i], r.aside)
		for atomicfile.Exists(aside) {
			aside += "+"
		}
		if outgoing := movesInto(aside, homes[i], paths...); len(outgoing) > 0 {
			moves = append(moves, outgoing...)
			r.log.Info("the old data is kept in " + aside)
		}
	}
	if err := commitMoves(control, slices.Concat(moves, r.incoming, lacking)); err != nil {
		return err
	}
	if len(lacking) > 0 {
		r.log.Info(fmt.Sprintf("wrote %d manifests and static files that this server lacked", len(lacking)))
	}
	removeStaged()
	return nil
}

// stageUsersFiles stages the snapshot's manifests and static files. Written in place,
// they would be applied to the old cluster if the restore got no further.
func (r *restoration) stageUsersFiles() (moves []move, err error) {
	staging := filepath.Join(r.control.ServerDir(), stagingName)
	names, err := r.stageFiles(r.control, staging)
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		to := filepath.Join(r.control.ServerDir(), name)
		dir := filepath.Dir(to)
		for !atomicfile.Exists(dir) {
			dir = filepath.Dir(dir)
		}
		// Once the move is in the journal, its failure would stop every start.
		if err := unix.Access(dir, unix.W_OK); err != nil {
			return nil, fmt.Errorf("cannot write the snapshot's %s into %s (%w), so nothing was changed: "+
				"make that a writable directory, or move it away", name, dir, err)
		}
		moves = append(moves, move{filepath.Join(staging, name), to})
	}
	return moves, nil
}

// stageCredentials returns the paths that the new files will take.
func (r *restoration) stageCredentials() (replaced []string, err error) {
	staged := &config.Control{DataDir: filepath.Join(r.control.ServerDir(), stagingName)}
	staged.SetDefaults()
	err = errors.Join(Install(r.log, staged, r.state), r.key.Save(staged), markInitialized(staged),
		r.volumes.Write(staged))
	if err != nil {
		return nil, err
	}
	// File by file, since users keep files of their own in these directories.
	err = fs.WalkDir(os.DirFS(staged.ServerDir()), ".", func(name string, entry fs.DirEntry, err error) error {
		if path := filepath.Join(r.control.ServerDir(), name); err == nil && !entry.IsDir() {
			replaced = append(replaced, path)
			r.incoming = append(r.incoming, move{filepath.Join(staged.ServerDir(), name), path})
		}
		return err
	})
	if r.state.Rotation.Step == 0 {
		replaced = append(replaced, vault.KeyringFile(r.control))
	}
	if len(r.volumes.Set.Volumes) == 0 {
		// An earlier restore's plan is for another state of the cluster.
		replaced = append(replaced, snapshot.VolumePlanFile(r.control))
	}
	return append(replaced, versionFile(r.control)), err
}
