package status

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"knarr/internal/admin/installed"
	"knarr/internal/controlplane/servers"
	"knarr/internal/host"
	"knarr/internal/options"
	"knarr/internal/store/datastore"
	"knarr/internal/store/etcd"
	"knarr/pkg/daemons/config"
)

func (s *survey) datastore(ctx context.Context) {
	control := &s.InUse().Control
	kind := datastore.KindOf(control)
	if !kind.IsExternal() {
		s.localFiles(kind, control)
	}
	if _, running := options.Published(s.State); !running || kind == datastore.SQLite {
		return
	}
	store, err := datastore.Connect(control)
	if err == nil {
		defer store.Close()
		if store.Kind == datastore.EmbeddedEtcd {
			s.members(ctx, store)
		}
		err = store.Probe(ctx)
	}
	if err != nil {
		s.Fail("datastore", err.Error(), s.logStep())
	} else if store.Kind.IsExternal() {
		s.Pass("datastore", string(store.Kind)+" answers")
	}
	if err == nil && store.Kind == datastore.ExternalEtcd {
		s.etcdVersion(ctx, store)
	}
}

func (s *survey) etcdVersion(ctx context.Context, store *datastore.Store) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	// The probe has reported on whether it answers.
	state, err := store.Client.Status(ctx, store.Client.Endpoints()[0])
	if err == nil && !reportsProgress(state.Version) {
		s.Warn("datastore",
			"etcd "+state.Version+" is too old for Kubernetes: a watch that names no resource version can fail",
			"upgrade etcd to 3.5.13 or later")
	}
}

// reportsProgress has the versions from which the apiserver asks etcd how far a watch has come.
func reportsProgress(text string) bool {
	etcd, err := version.ParseSemantic(text)
	if err != nil {
		return true
	}
	return etcd.AtLeast(version.MajorMinor(3, 5).WithPatch(13)) ||
		etcd.AtLeast(version.MajorMinor(3, 4).WithPatch(31)) && etcd.Minor() == 4
}

func (s *survey) localFiles(kind datastore.Kind, control *config.Control) {
	path, size, err := datastore.LocalFile(control)
	if err != nil {
		if s.State.Running {
			s.Fail("datastore", err.Error(), s.logStep())
		}
		return
	}
	free, _, err := host.DiskSpace(path)
	switch detail := fmt.Sprintf("%s, %s; %s free on its disk", kind, host.FormatSize(size), host.FormatSize(free)); {
	case host.IsReadOnly(filepath.Dir(path)):
		s.Fail("datastore", fmt.Sprintf("%s; its disk is read-only", kind), host.ReadOnlyCure)
	case err == nil && free < 1<<20:
		s.Fail("datastore", detail, "free some space: writes resume by themselves")
	case err == nil && free < max(2*size, 1<<30):
		s.Warn("datastore", detail, "free some space: a full disk stops all writes")
	default:
		s.Pass("datastore", detail)
	}
}

func (s *survey) members(ctx context.Context, store *datastore.Store) {
	all, err := etcd.Members{Client: store.Client}.Survey(ctx, &s.InUse().Control)
	if err != nil {
		// The probe says why.
		return
	}
	var voters []string
	for _, member := range all {
		switch {
		case member.Learner:
			s.Warn("members", member.Name+" is joining, and does not vote yet", "run knarr status on that host")
			continue
		case !member.Reachable:
			s.Fail("members", member.Name+" does not answer at "+member.PeerURL,
				"start it; if it is gone for good, knarr kubectl delete node "+member.Name)
		}
		voters = append(voters, member.Name)
	}
	if names := strings.Join(voters, ", "); len(voters) == 2 {
		s.Warn("members", names+": with two, losing either stops the cluster", "join a third server")
	} else {
		s.Pass("members", fmt.Sprintf("%s; quorum is %d", names, len(voters)/2+1))
	}
}

func (s *survey) servers(ctx context.Context, api installed.API) {
	kind := datastore.KindOf(&s.InUse().Control)
	if kind == datastore.SQLite {
		return
	}
	all, err := servers.List(ctx, api)
	if err != nil {
		s.Fail("servers", err.Error(), s.logStep())
		return
	}
	var listed []string
	for _, server := range all {
		node, err := api.CoreV1().Nodes().Get(ctx, server.Name, metav1.GetOptions{})
		if (err == nil || apierrors.IsNotFound(err)) && server.IsLeaving(node.UID) {
			s.Warn("servers",
				"the Node "+server.Name+" was deleted, so that server is removed as soon as that costs no quorum",
				"start the other servers; to keep it, restart its knarr")
		}
		listed = append(listed, strings.TrimSpace(server.Name+" "+server.Version))
	}
	differs := func(other servers.Server) bool { return other.Version != "" && other.Version != s.State.Version }
	if slices.ContainsFunc(all, differs) {
		s.Warn("servers", "their versions differ: "+strings.Join(listed, ", "), "upgrade the rest, one at a time")
	} else if kind.IsExternal() {
		s.Pass("servers", strings.Join(listed, ", "))
	}
}
