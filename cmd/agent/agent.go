// Package agent is the `knarr agent` command.
package agent

import (
	"github.com/urfave/cli/v2"

	"knarr/cmd/command"
	"knarr/internal/options"
)

// Command returns the command. main.go passes preflight.BeforeStart and launch.Agent.
func Command(check command.CheckFunc, start command.StartFunc) *cli.Command {
	return &cli.Command{
		Name:            "agent",
		Usage:           "Run a node that joins a server",
		Flags:           command.OptionFlags(options.Agent),
		SkipFlagParsing: true,
		HideHelpCommand: true,
		Action:          command.Start(options.Agent, check, start),
	}
}
