// Package containerd embeds the containerd daemon.
package containerd

import (
	"context"
	"fmt"
	"os"

	_ "github.com/containerd/containerd/v2/cmd/containerd/builtins" // the plugins that make up the daemon
	"github.com/containerd/containerd/v2/cmd/containerd/command"

	"knarr/internal/host"
	"knarr/internal/payload"
	"knarr/internal/retry"
	"knarr/pkg/daemons/config"
)

// Prepare unpacks the programs that containerd runs, puts them first on this
// process's PATH and writes its configuration.
func Prepare(node *config.Node, traits host.Traits) error {
	// containerd would take the socket from under its owner.
	if host.SocketAnswers(node.Containerd.Address) == nil {
		return retry.Permanent(fmt.Errorf("another containerd answers at %s: stop the k3s or RKE2 that runs on this host", node.Containerd.Address))
	}
	binDir, err := payload.Unpack(node.DataDir)
	if err != nil {
		return err
	}
	if err := os.Setenv("PATH", binDir+string(os.PathListSeparator)+os.Getenv("PATH")); err != nil {
		return err
	}
	host.LoadModules("overlay")
	return writeConfig(node, traits)
}

// Run serves until SIGTERM.
func Run(ctx context.Context, node *config.Node, verbose bool) error {
	level := "error"
	if verbose {
		level = "info"
	}
	return command.App().Run(ctx, []string{"containerd", "--config", node.Containerd.Config, "--log-level", level})
}
