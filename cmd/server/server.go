// Package server is the `knarr server` command.
package server

import (
	"github.com/urfave/cli/v2"

	"knarr/cmd/command"
	"knarr/internal/options"
)

// Command returns the command. main.go passes preflight.BeforeStart and launch.Server.
func Command(check command.CheckFunc, start command.StartFunc) *cli.Command {
	return &cli.Command{
		Name:            "server",
		Usage:           "Run a control plane and a node",
		Flags:           command.OptionFlags(options.Server),
		SkipFlagParsing: true,
		HideHelpCommand: true,
		Action:          command.Start(options.Server, check, start),
	}
}
