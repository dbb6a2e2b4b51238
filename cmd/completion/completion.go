// Package completion is the knarr completion command.
//
// The scripts ask a hidden subcommand for candidates. urfave's own way, adding
// --generate-bash-completion to the half-typed line, really runs that line if
// it holds a "--".
package completion

import (
	"embed"
	"errors"
	"fmt"

	"github.com/urfave/cli/v2"
)

//go:embed knarr.bash knarr.zsh knarr.fish
var scripts embed.FS

// Command returns knarr completion.
func Command() *cli.Command {
	return &cli.Command{
		Name:            "completion",
		Usage:           "Print a shell completion script",
		HideHelpCommand: true,
		Subcommands: []*cli.Command{
			scriptCommand("bash", "source <(knarr completion bash)"),
			scriptCommand("zsh", "source <(knarr completion zsh)"),
			scriptCommand("fish", "knarr completion fish | source"),
			{Name: "candidates", Hidden: true, SkipFlagParsing: true, HideHelp: true, Action: printCandidates},
		},
		Action: func(*cli.Context) error {
			return errors.New("name a shell: knarr completion bash, zsh or fish")
		},
	}
}

func scriptCommand(shell, howToLoad string) *cli.Command {
	return &cli.Command{
		Name:            shell,
		Usage:           "Load it with: " + howToLoad,
		HideHelpCommand: true,
		Action: func(c *cli.Context) error {
			script, err := scripts.ReadFile("knarr." + shell)
			if err == nil {
				_, err = c.App.Writer.Write(script)
			}
			return err
		},
	}
}

func printCandidates(c *cli.Context) error {
	root := &cli.Command{Subcommands: c.App.Commands, Flags: c.App.Flags}
	for _, candidate := range candidates(root, c.Args().Slice()) {
		if _, err := fmt.Fprintln(c.App.Writer, candidate); err != nil {
			return err
		}
	}
	return nil
}
