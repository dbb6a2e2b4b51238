package etcd

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/etcdserver"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3client"
	"go.etcd.io/etcd/server/v3/storage/wal"

	"knarr/internal/base/atomicfile"
	"knarr/internal/base/retry"
	"knarr/internal/store/datastore"
	"knarr/pkg/daemons/config"
)

// ErrRemoved says that the other members have gone on without this one.
var ErrRemoved = errors.New("this server was removed from the cluster when its Node was deleted")

// HasData reports whether this server is a member already.
func HasData(control *config.Control) bool {
	return wal.Exist(filepath.Join(datastore.EtcdMemberDir(control), "wal"))
}

// RemovedMarker exists once the member has been removed.
func RemovedMarker(control *config.Control) string {
	return filepath.Join(datastore.EtcdDir(control), "removed")
}

func joiningMarker(control *config.Control) string {
	return filepath.Join(datastore.EtcdDir(control), "joining")
}

// Admission adds a learner to the cluster, and returns etcd's initial-cluster for it.
type Admission func(ctx context.Context, peerURL string) (members string, err error)

// Run serves until ctx ends. A member with no data asks for admission. It calls
// ready once it is a voting member of a quorum, with a read of its own copy that needs no quorum.
func (m Member) Run(ctx context.Context, admit Admission, ready func(read func(context.Context) error)) error {
	running, err := m.start(ctx, admit)
	if err != nil {
		return err
	}
	defer running.Close()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	go func() {
		select {
		case <-ctx.Done():
		case err := <-running.Err():
			stop(err)
		case <-running.Server.StopNotify():
			// A server stops unasked for no other reason.
			stop(ErrRemoved)
		}
	}()
	err = m.becomeVoter(ctx, running.Server)
	if err == nil {
		ready(func(ctx context.Context) error {
			_, err := running.Server.Range(ctx, &etcdserverpb.RangeRequest{Key: []byte("health"), Serializable: true})
			return err
		})
		m.reclaimSpace(ctx, running.Server)
		err = context.Cause(ctx)
	}
	if errors.Is(err, ErrRemoved) {
		return errors.Join(err, atomicfile.Write(RemovedMarker(m.Control), []byte(err.Error()+"\n"), 0o600))
	}
	return err
}

func (m Member) start(ctx context.Context, admit Admission) (running *embed.Etcd, err error) {
	cfg, err := m.config()
	if err != nil {
		return nil, err
	}
	dir, marker := datastore.EtcdMemberDir(m.Control), joiningMarker(m.Control)
	switch {
	case HasData(m.Control):
		os.Remove(marker)
		return embed.StartEtcd(cfg)
	case atomicfile.Exists(dir) && !atomicfile.Exists(marker):
		return nil, retry.Permanent(fmt.Errorf("%s has lost its log; it was left as it is. Restore a snapshot, "+
			"or move it away, delete this server's Node and join with --server", dir))
	}
	if err := errors.Join(os.MkdirAll(cfg.Dir, 0o700), atomicfile.Write(marker, nil, 0o600)); err != nil {
		return nil, err
	}
	cfg.ClusterState = embed.ClusterStateFlagExisting
	err = retry.Until(ctx, m.Log, "admission to etcd", func() (err error) {
		cfg.InitialCluster, err = admit(ctx, m.peerURL())
		if err != nil {
			return err
		}
		// The directory holds only what a failed attempt left.
		if err := os.RemoveAll(dir); err != nil {
			return err
		}
		running, err = embed.StartEtcd(cfg)
		return err
	})
	if err == nil {
		os.Remove(marker)
	}
	return running, err
}

// becomeVoter waits for quorum and promotes this member if it is a learner. It also
// publishes a changed peer address, which works while the others can hear this member.
func (m Member) becomeVoter(ctx context.Context, server *etcdserver.EtcdServer) error {
	return retry.Until(ctx, m.Log, "etcd", func() error {
		select {
		case <-server.ReadyNotify():
		default:
			return errors.New("it needs more than half of the servers, reachable on port 2380. " +
				"If they are gone for good, see --cluster-reset")
		}
		own := server.Cluster().Member(server.MemberID())
		if own == nil {
			return errors.New("this member is not listed yet")
		}
		if !slices.Equal(own.PeerURLs, []string{m.peerURL()}) {
			own.PeerURLs = []string{m.peerURL()}
			if _, err := server.UpdateMember(ctx, *own); err != nil {
				return err
			}
		}
		if own.IsLearner {
			if _, err := server.PromoteMember(ctx, uint64(own.ID)); err != nil {
				return fmt.Errorf("this learner cannot vote yet: %w", err)
			}
		}
		return nil
	})
}

// Alone calls use with a one-member etcd that has this member's data, and so needs no
// quorum. It runs on a copy in scratch, since it drops the other members for good.
func (m Member) Alone(ctx context.Context, scratch string, use func(*datastore.Store) error) error {
	cfg, err := m.config()
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	err = errors.Join(m.EnsureCertificates(), os.RemoveAll(scratch), os.Mkdir(scratch, 0o700))
	if err == nil {
		err = os.CopyFS(filepath.Join(scratch, "member"), os.DirFS(datastore.EtcdMemberDir(m.Control)))
	}
	if err != nil {
		return err
	}
	cfg.Dir = scratch
	cfg.ForceNewCluster, cfg.ListenClientUrls, cfg.ListenPeerUrls, cfg.ListenMetricsUrls = true, nil, nil, nil
	running, err := embed.StartEtcd(cfg)
	if err != nil {
		return err
	}
	defer running.Close()
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-running.Server.StopNotify():
		return ErrRemoved
	case <-running.Server.ReadyNotify():
		return use(datastore.Using(m.Control, v3client.New(running.Server)))
	}
}
