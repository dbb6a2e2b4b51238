// Package server is the `knarr server` command.
package server

import (
	"github.com/urfave/cli/v2"

	"knarr/internal/launch"
	"knarr/internal/options"
)

// Command returns the command.
func Command() *cli.Command {
	return options.Command(options.Server, "server", "Run a control plane and a node", func(c *cli.Context, cfg *options.Config) error {
		return launch.Server(c.Context, cfg)
	})
}
