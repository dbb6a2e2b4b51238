// Package agent is the `knarr agent` command.
package agent

import (
	"github.com/urfave/cli/v2"

	"knarr/internal/daemon/launch"
	"knarr/internal/daemon/preflight"
	"knarr/internal/options"
)

// Command returns the command.
func Command() *cli.Command {
	return options.Command(options.Agent, "agent", "Run a node that joins a server", func(c *cli.Context, review *options.Review) error {
		if err := preflight.BeforeStart(c.Context, c.App.ErrWriter, review); err != nil {
			return err
		}
		return launch.Agent(c.Context, review.Config)
	})
}
