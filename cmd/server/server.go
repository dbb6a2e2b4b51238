// Package server is the `knarr server` command.
package server

import (
	"github.com/urfave/cli/v2"

	"knarr/internal/daemon/launch"
	"knarr/internal/daemon/preflight"
	"knarr/internal/options"
)

// Command returns the command.
func Command() *cli.Command {
	return options.Command(options.Server, "server", "Run a control plane and a node", func(c *cli.Context, review *options.Review) error {
		if err := preflight.BeforeStart(c.Context, c.App.ErrWriter, review); err != nil {
			return err
		}
		return launch.Server(c.Context, review.Config)
	})
}
