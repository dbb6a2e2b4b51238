package launch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"knarr/internal/base/args"
	"knarr/internal/base/atomicfile"
	"knarr/internal/base/retry"
	"knarr/internal/controlplane/credentials"
	"knarr/internal/controlplane/daemonargs"
	"knarr/internal/daemon/child"
	"knarr/internal/daemon/resident"
	"knarr/internal/host/runstate"
	nodeargs "knarr/internal/node/daemonargs"
	"knarr/internal/node/enroll"
	"knarr/internal/options"
	"knarr/internal/protocol/join"
	"knarr/internal/release/version"
	"knarr/internal/store/datastore"
	"knarr/pkg/daemons/config"
)

const portPatience = 10 * time.Second

// Server runs a control plane and a node until ctx ends.
func Server(ctx context.Context, cfg *options.Config) error {
	return enter(ctx, cfg, options.Server)
}

func (l *launcher) server(ctx context.Context) ([]resident.Child, error) {
	control, node := &l.spec.Control, &l.spec.Node
	if err := l.awaitFreePort(ctx); err != nil {
		return nil, err
	}
	if err := cmp.Or(l.enterCluster(ctx), ctx.Err()); err != nil {
		return nil, err
	}
	if err := nodeargs.CheckProxyMode(&node.AgentConfig, control); err != nil {
		return nil, err
	}
	// A node notes its name when it gets its certificates.
	if control.DisableAgent {
		if err := enroll.RememberName(node); err != nil {
			return nil, err
		}
	}
	if err := daemonargs.PrepareHardening(control); err != nil {
		return nil, err
	}
	join.SettingsOf(control).ApplyTo(node)
	if err := l.settleNetwork(ctx); err != nil {
		return nil, err
	}
	agent := node.AgentConfig
	for _, addr := range slices.Concat(agent.NodeExternalIPs, agent.NodeIPs) {
		if !control.AdvertiseIP.IsValid() && addr.Is4() == agent.NodeIP.Is4() {
			control.AdvertiseIP = addr
		}
	}
	control.SANs = slices.Concat(control.SANs, []string{agent.NodeName}, args.Strings(agent.NodeIPs), args.Strings(agent.NodeExternalIPs))
	node.ServerAddress = credentials.LocalURL(control)
	return l.serverChildren(), options.Publish(l.spec.Config)
}

func (l *launcher) serverChildren() []resident.Child {
	if runstate.ServerRemoved.IsSet() {
		// The node child only says so, and stops any pods. An exit would have the service manager bring the server back.
		if l.spec.Control.DisableAgent {
			return []resident.Child{l.child(child.Node, 2*time.Second)}
		}
		return l.nodeChildren()
	}
	children := []resident.Child{l.child(child.ControlPlane, 5*time.Second)}
	if !l.spec.Control.NoLeaderElect {
		children = []resident.Child{l.child(child.ControlPlane, 3*time.Second), l.child(child.Controllers, time.Second, child.ControlPlane)}
	}
	if datastore.KindOf(&l.spec.Control) == datastore.EmbeddedEtcd {
		children[0].After = []string{child.Etcd}
		children = slices.Insert(children, 0, l.child(child.Etcd, 1800*time.Millisecond))
	}
	return append(children, l.nodeChildren(child.ControlPlane)...)
}

// awaitFreePort is patient because a killed supervisor's control plane, also killed, lets go of the port later than it.
func (l *launcher) awaitFreePort(ctx context.Context) error {
	control, host := &l.spec.Control, ""
	if control.BindAddress.IsValid() {
		host = control.BindAddress.String()
	}
	deadline := time.Now().Add(portPatience)
	return retry.Until(ctx, l.log, "the API's port", func() error {
		listener, err := net.Listen("tcp", net.JoinHostPort(host, strconv.Itoa(control.ListenPort)))
		switch {
		case err == nil:
			return listener.Close()
		case errors.Is(err, syscall.EADDRINUSE) && time.Now().Before(deadline):
			return err
		}
		return retry.Permanent(fmt.Errorf("the API cannot listen (%w): stop what holds the port, or change --https-listen-port or --bind-address", err))
	})
}

// recordVersion guards the datastore against a binary that was swapped without
// knarr upgrade. Kubernetes reads what the next and the previous minor version wrote.
func recordVersion(control *config.Control) error {
	path := filepath.Join(control.ServerDir(), "version")
	content, _ := os.ReadFile(path)
	last := strings.TrimSpace(string(content))
	if version.IsTooFar(last) {
		return fmt.Errorf("%s last ran here (see %s), and %s is more than one minor version from it: install each in turn", last, path, version.Number())
	}
	return atomicfile.Write(path, []byte(version.Number()+"\n"), 0o600)
}
