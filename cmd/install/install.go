// Package install is the `knarr install` command.
package install

import (
	"cmp"
	"os"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"knarr/cmd/command"
	"knarr/internal/admin/install"
	"knarr/internal/options"
)

// Command returns the command.
func Command() *cli.Command {
	return &cli.Command{
		Name: "install", Usage: "Install this program as a service, or reconfigure or upgrade that", ArgsUsage: "[server|agent] [FLAG...] [--unset NAME,...]",
		Description: "The flags are those of knarr server or knarr agent, and are saved.\n" +
			"A saved option stays until it is given again, or until --unset names it.\n" +
			"It takes the variables of install.sh, which docs/install.md lists.",
		SkipFlagParsing: true, HideHelpCommand: true, Action: run,
	}
}

func run(c *cli.Context) (err error) {
	arguments := c.Args().Slice()
	switch {
	case len(arguments) == 1 && slices.Contains([]string{"-h", "--help"}, arguments[0]):
		cli.HelpPrinter(c.App.Writer, cli.CommandHelpTemplate, c.Command)
		return nil
	case slices.Equal(arguments, []string{install.FromInput}):
		if arguments, err = install.ReadInvocation(os.Stdin); err != nil {
			return err
		}
	case options.IsRootless(append(strings.Fields(cmp.Or(os.Getenv("INSTALL_KNARR_EXEC"), os.Getenv("INSTALL_K3S_EXEC"))), arguments...)):
		return install.ForUser(c.Context, c.App.Writer, arguments)
	case os.Geteuid() != 0:
		code, err := install.AsRoot(c.Context, arguments)
		if err == nil && code != 0 {
			return command.ExitCode(code)
		}
		return err
	}
	if err := command.NeedRoot(c); err != nil {
		return err
	}
	return install.Run(c.Context, c.App.Writer, arguments)
}
