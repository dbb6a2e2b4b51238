package setup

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

// InstallCommand returns knarr install.
func InstallCommand() *cli.Command {
	return &cli.Command{
		Name: "install", Usage: "Install this program as a service, or reconfigure or upgrade that",
		ArgsUsage: "[server|agent] [FLAG...] [--unset NAME,...]",
		Description: "The flags are those of knarr server or knarr agent, and are saved.\n" +
			"A saved option stays until it is given again, or until --unset names it.\n" +
			"It takes the variables of install.sh, which docs/install.md lists.",
		SkipFlagParsing: true, HideHelpCommand: true, Action: runInstall,
	}
}

func runInstall(c *cli.Context) (err error) {
	arguments := c.Args().Slice()
	fromEnvironment := strings.Fields(cmp.Or(os.Getenv("INSTALL_KNARR_EXEC"), os.Getenv("INSTALL_K3S_EXEC")))
	switch {
	case len(arguments) == 1 && slices.Contains([]string{"-h", "--help"}, arguments[0]):
		command.ShowHelp(c)
		return nil
	case slices.Equal(arguments, []string{install.FromInput}):
		arguments, err = install.ReadInvocation(os.Stdin)
		if err != nil {
			return err
		}
	case options.IsRootless(append(fromEnvironment, arguments...)):
		return install.Run(c.Context, install.Request{Out: c.App.Writer, Arguments: arguments, Rootless: true})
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
	return install.Run(c.Context, install.Request{Out: c.App.Writer, Arguments: arguments})
}
