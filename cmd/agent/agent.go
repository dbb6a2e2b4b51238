// Package agent is the `knarr agent` command.
package agent

import (
	"github.com/urfave/cli/v2"

	"knarr/internal/launch"
	"knarr/internal/options"
)

// Command returns the command.
func Command() *cli.Command {
	return options.Command(options.Agent, "agent", "Run a node that joins a server", func(c *cli.Context, cfg *options.Config) error {
		return launch.Agent(c.Context, cfg)
	})
}
