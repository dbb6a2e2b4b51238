package launch

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"knarr/internal/daemon/supervisor"
	"knarr/pkg/daemons/config"
)

func describe(children []supervisor.Child) string {
	var all []string
	for _, child := range children {
		all = append(all, fmt.Sprintf("%s%v %s", child.Name, child.After, child.StopTimeout))
	}
	return strings.Join(all, " ")
}

func TestThePlanOfChildren(t *testing.T) {
	server, removed := (*Spec).serverChildren, (*Spec).removedServerChildren
	agent := func(s *Spec) []supervisor.Child { return s.nodeChildren() }
	const (
		elected = "controllers[control-plane] 1s"
		node    = " containerd[] 2s node[control-plane containerd] 2s"
	)
	for name, c := range map[string]struct {
		plan    func(*Spec) []supervisor.Child
		control config.Control
		docker  bool
		want    string
	}{
		"SQLite": {server, config.Control{NoLeaderElect: true}, false, "control-plane[] 5s" + node},
		"embedded etcd": {
			server, config.Control{ClusterInit: true}, false, "etcd[] 1.8s control-plane[etcd] 3s " + elected + node,
		},
		"an external datastore": {
			server, config.Control{Datastore: config.Datastore{Endpoint: "postgres://db.test"}}, false,
			"control-plane[] 3s " + elected + node,
		},
		"no agent": {server, config.Control{NoLeaderElect: true, DisableAgent: true}, false, "control-plane[] 5s"},
		"Docker":   {server, config.Control{NoLeaderElect: true}, true, "control-plane[] 5s node[control-plane] 2s"},
		"an agent": {agent, config.Control{}, false, "containerd[] 2s node[containerd] 2s"},
		"removed":  {removed, config.Control{ClusterInit: true}, false, "containerd[] 2s node[containerd] 2s"},
		"removed, with no agent": {
			removed, config.Control{DisableAgent: true}, false, "node[] 2s",
		},
	} {
		var spec Spec
		spec.Control, spec.Node.Docker = c.control, c.docker
		spec.Control.Datastore.Dir = t.TempDir()
		children := c.plan(&spec)
		if got := describe(children); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
		var total time.Duration
		for _, child := range children {
			total += child.StopTimeout
			if child.KillUntilReady != (child.Name == ContainerdChild) ||
				child.HideEtcdClient != (child.Name == ControlPlaneChild) {
				t.Errorf("%s: %s has the wrong flags", name, child.Name)
			}
		}
		if total >= 10*time.Second {
			t.Errorf("%s: stopping may take %s", name, total)
		}
	}
}

func TestAChildsEnvironment(t *testing.T) {
	for _, c := range []struct{ child, own, want string }{
		{NodeChild, "A=1 KNARR_TOKEN=t K3S_TOKEN=t NOTIFY_SOCKET=s WATCHDOG_USEC=1", "A=1"},
		{NodeChild, "https_proxy=p", "https_proxy=p NO_PROXY=.svc no_proxy=.svc"},
		{NodeChild, "HTTP_PROXY=p no_proxy=a", "HTTP_PROXY=p no_proxy=a NO_PROXY=a,.svc no_proxy=a,.svc"},
		{NodeChild, "CONTAINERD_HTTP_PROXY=p", "CONTAINERD_HTTP_PROXY=p"},
		{ContainerdChild, "CONTAINERD_HTTP_PROXY=p", "CONTAINERD_HTTP_PROXY=p HTTP_PROXY=p NO_PROXY=.svc no_proxy=.svc"},
		{EtcdChild, "HTTP_PROXY=p", "HTTP_PROXY=p NO_PROXY=* NO_PROXY=*,.svc no_proxy=*,.svc"},
	} {
		got := childEnvironment(ownProxy(strings.Fields(c.own), c.child), []string{".svc"})
		if !slices.Equal(got, strings.Fields(c.want)) {
			t.Errorf("%s with %s: got %v", c.child, c.own, got)
		}
	}
}
