package manage

import (
	"github.com/urfave/cli/v2"

	"knarr/cmd/command"
	"knarr/internal/admin/installed"
	"knarr/internal/admin/status"
)

// The exit codes, besides 0 and the 1 of an error.
const (
	unhealthy  command.ExitCode = 2
	notRunning command.ExitCode = 3
)

// StatusCommand returns knarr status.
func StatusCommand() *cli.Command {
	return &cli.Command{
		Name: "status", Usage: "Show how knarr and its cluster are doing", HideHelpCommand: true,
		Description: "It exits with 0 if nothing has failed, 2 if something has, and 3 if knarr is not running.",
		Flags:       append(command.DataDirFlags(), command.OutputFlag()),
		Action: command.OnHost(func(c *cli.Context, host installed.Host) error {
			report := status.Take(c.Context, host)
			switch err := command.PrintValue(c, report, report.Findings.Print); {
			case err != nil:
				return err
			case !report.Running:
				return notRunning
			case !report.Healthy:
				return unhealthy
			}
			return nil
		}),
	}
}
