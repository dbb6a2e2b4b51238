package launch

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"knarr/internal/args"
	"knarr/internal/atomicfile"
	"knarr/internal/child"
	"knarr/internal/cluster/datastore"
	"knarr/internal/controlplane/credentials"
	"knarr/internal/join"
	"knarr/internal/options"
	"knarr/internal/runstate"
	"knarr/internal/supervisor"
	"knarr/internal/token"
	"knarr/internal/version"
	"knarr/pkg/daemons/config"
)

// Server runs a control plane and a node until ctx ends.
func Server(ctx context.Context, cfg *options.Config) error {
	run := (*launcher).server
	if cfg.Control.ClusterReset {
		run = (*launcher).reset
	}
	return start(ctx, cfg, "server", []string{"server", "agent"}, run)
}

func (l *launcher) server(ctx context.Context) error {
	control, node := &l.spec.Control, &l.spec.Node
	if err := checkPortIsFree(control); err != nil {
		return err
	}
	if err := cmp.Or(l.enterCluster(ctx), ctx.Err()); err != nil {
		return err
	}
	join.SettingsOf(control).ApplyTo(node)
	if err := l.settleNetwork(ctx); err != nil {
		return err
	}
	agent := node.AgentConfig
	for _, addr := range slices.Concat(agent.NodeExternalIPs, agent.NodeIPs) {
		if !control.AdvertiseIP.IsValid() && addr.Is4() == agent.NodeIP.Is4() {
			control.AdvertiseIP = addr
		}
	}
	control.SANs = slices.Concat(control.SANs, []string{agent.NodeName}, args.Strings(agent.NodeIPs), args.Strings(agent.NodeExternalIPs))
	node.ServerAddress = credentials.LocalURL(control)
	if err := runstate.PublishConfig(l.spec.Config); err != nil {
		return err
	}
	return l.supervise(ctx, l.serverChildren(), "; the kubeconfig is "+control.KubeConfigOutput)
}

func (l *launcher) serverChildren() []supervisor.Child {
	children := []supervisor.Child{l.child(child.ControlPlane, 5*time.Second)}
	if !l.spec.Control.NoLeaderElect {
		children = []supervisor.Child{l.child(child.ControlPlane, 3*time.Second), l.child(child.Controllers, time.Second, child.ControlPlane)}
	}
	if datastore.KindOf(&l.spec.Control) == datastore.EmbeddedEtcd {
		children[0].After = []string{child.Etcd}
		children = slices.Insert(children, 0, l.child(child.Etcd, 1800*time.Millisecond))
	}
	ownNode := l.child(child.Node, 2*time.Second, child.ControlPlane, child.Containerd)
	ownNode.Input = l.ownNodeSpec
	return append(children, l.child(child.Containerd, 2*time.Second), ownNode)
}

// ownNodeSpec has the server's node join like any other, with the token and
// key that the control plane has written by then.
func (l *launcher) ownNodeSpec() ([]byte, error) {
	own, err := token.Read(l.spec.Control.Runtime.TokenFile)
	if err != nil {
		return nil, err
	}
	spec := l.spec
	spec.Node.Token = own.Encode()
	if spec.Control.FlannelBackend == config.FlannelBackendIPSEC {
		key, err := os.ReadFile(spec.Control.Runtime.IPSECKey)
		if err != nil {
			return nil, err
		}
		spec.Node.AgentConfig.IPSECPSK = string(key)
	}
	return json.Marshal(spec)
}

func checkPortIsFree(control *config.Control) error {
	host := ""
	if control.BindAddress.IsValid() {
		host = control.BindAddress.String()
	}
	listener, err := net.Listen("tcp", net.JoinHostPort(host, strconv.Itoa(control.ListenPort)))
	if err != nil {
		return fmt.Errorf("the API cannot listen (%w): stop what holds the port, or change --https-listen-port or --bind-address", err)
	}
	return listener.Close()
}

// recordVersion guards the datastore against a binary that was swapped without
// knarr upgrade. Kubernetes reads what the next and the previous minor version wrote.
func recordVersion(control *config.Control) error {
	path := filepath.Join(control.ServerDir(), "version")
	content, _ := os.ReadFile(path)
	last := strings.TrimSpace(string(content))
	if step := version.MinorsBetween(last, version.Number()); step > 1 || step < -1 {
		return fmt.Errorf("%s last ran here (see %s), and %s is more than one minor version from it: install each in turn", last, path, version.Number())
	}
	return atomicfile.Write(path, []byte(version.Number()+"\n"), 0o600)
}
