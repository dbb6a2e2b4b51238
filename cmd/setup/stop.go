package setup

import (
	"context"
	"errors"

	"github.com/urfave/cli/v2"

	"knarr/cmd/command"
	"knarr/internal/admin/installed"
	"knarr/internal/admin/teardown"
	"knarr/internal/admin/upgrade"
	"knarr/internal/host/datadir"
	"knarr/internal/options"
	"knarr/internal/protocol/join"
)

// A StopPodsFunc ends the pods of a knarr that is not running.
type StopPodsFunc func(context.Context, *options.Config, join.Settings) error

// StopPodsCommand returns knarr stop-pods.
func StopPodsCommand(stopPods StopPodsFunc) *cli.Command {
	return &cli.Command{
		Name: "stop-pods", Usage: "End the pods of a stopped knarr gracefully",
		Flags:           command.DataDirFlags(),
		HideHelpCommand: true,
		Action: command.OnHost(func(c *cli.Context, host installed.Host) error {
			return stopPods(c.Context, host.Config, host.Settings)
		}),
	}
}

// KillAllCommand returns knarr killall.
func KillAllCommand() *cli.Command {
	return tearingDown("killall", "Stop knarr, kill its pods, and remove their mounts, devices and rules",
		func(c *cli.Context, t *teardown.Teardown) error { return t.KillAll(c.Context) })
}

// UninstallCommand returns knarr uninstall.
func UninstallCommand() *cli.Command {
	uninstall := tearingDown("uninstall", "Do killall, and remove the service and the programs",
		func(c *cli.Context, t *teardown.Teardown) error { return t.Uninstall(c.Context, c.Bool("purge")) })
	uninstall.Flags = append(uninstall.Flags,
		command.Switch("purge", "Also delete volumes, datastore, token, manifests and configuration"))
	asRoot := uninstall.Action
	uninstall.Action = func(c *cli.Context) error {
		if !datadir.UserHasKnarr() {
			return asRoot(c)
		}
		if c.Args().Present() || c.IsSet("data-dir") || c.IsSet("config") {
			return errors.New("for a rootless knarr, uninstall takes only --purge and --dry-run")
		}
		return teardown.UninstallRootless(c.Context, c.App.Writer, c.Bool("purge"), c.Bool("dry-run"))
	}
	return uninstall
}

func tearingDown(name, usage string, run func(*cli.Context, *teardown.Teardown) error) *cli.Command {
	return &cli.Command{
		Name: name, Usage: usage, HideHelpCommand: true,
		Flags: append(command.DataDirFlags(), command.Switch("dry-run", "Only list what it would do")),
		Action: command.OnHost(func(c *cli.Context, host installed.Host) error {
			if err := upgrade.Lock(); err != nil {
				return err
			}
			// The terminal's own connection may run through a pod.
			upgrade.Uninterrupted()
			return run(c, &teardown.Teardown{
				Host: host, Out: c.App.Writer, DryRun: c.Bool("dry-run"), DataDirGiven: c.IsSet("data-dir"),
			})
		}),
	}
}
