package manage

import (
	"fmt"

	"github.com/urfave/cli/v2"
)

// CheckCommand returns knarr check.
func CheckCommand() *cli.Command {
	return &cli.Command{
		Name: "check", Usage: "Find faults and name their likely cause", HideHelpCommand: true,
		Subcommands: []*cli.Command{networkCommand()},
		Action: func(c *cli.Context) error {
			if c.Args().Present() {
				return fmt.Errorf("there is no check %q: `knarr check --help` lists them", c.Args().First())
			}
			return cli.ShowSubcommandHelp(c)
		},
	}
}
