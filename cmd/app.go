// Package cmd is knarr's tree of commands. docs/commands.md is generated from it.
package cmd

import (
	"fmt"
	"runtime"

	"github.com/urfave/cli/v2"

	"knarr/cmd/addon"
	"knarr/cmd/agent"
	"knarr/cmd/command"
	"knarr/cmd/completion"
	"knarr/cmd/manage"
	"knarr/cmd/protect"
	"knarr/cmd/server"
	"knarr/cmd/setup"
	"knarr/cmd/tools"
	"knarr/internal/release/version"
)

// Daemon holds the functions that link all of Kubernetes. main.go supplies them,
// so that the commands can be tested without it.
type Daemon struct {
	CheckConfig, CheckBeforeStart command.CheckFunc
	Server, Agent                 command.StartFunc
	StopPods                      setup.StopPodsFunc
}

// New returns the program. It returns its errors, and never exits.
func New(daemon Daemon) *cli.App {
	app := &cli.App{
		Name:  "knarr",
		Usage: "Kubernetes in one binary",
		// Printed as "knarr version ...", in k3s's two lines.
		Version:         fmt.Sprintf("%s (%.8s)\ngo version %s", version.Number(), version.Commit(), runtime.Version()),
		HideHelpCommand: true,
		ExitErrHandler:  func(*cli.Context, error) {},
		Action: func(c *cli.Context) error {
			if c.Args().Present() && c.Args().First() != "help" {
				return fmt.Errorf("there is no command %q: `knarr --help` lists them", c.Args().First())
			}
			return cli.ShowAppHelp(c)
		},
	}
	add := func(category string, commands ...*cli.Command) {
		for _, member := range commands {
			member.Category = category
		}
		app.Commands = append(app.Commands, commands...)
	}
	add("Run",
		server.Command(daemon.CheckBeforeStart, daemon.Server), agent.Command(daemon.CheckBeforeStart, daemon.Agent),
		setup.StopPodsCommand(daemon.StopPods), setup.KillAllCommand())
	add("Set up",
		setup.InstallCommand(daemon.StopPods), setup.MigrateCommand(daemon.StopPods),
		setup.UpgradeCommand(), setup.UninstallCommand(),
		setup.ConfigCommand(daemon.CheckConfig), completion.Command(), setup.LicensesCommand())
	add("Manage",
		manage.StatusCommand(), manage.DoctorCommand(), addon.Command(),
		manage.CheckCommand(), manage.FlowsCommand(), manage.ImagesCommand(), manage.KubeconfigCommand())
	add("Protect",
		protect.SnapshotCommand(), protect.TokenCommand(),
		protect.CertificateCommand(), protect.SecretsEncryptCommand())
	add("Tools", tools.Commands()...)
	return app
}
