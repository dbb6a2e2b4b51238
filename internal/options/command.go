package options

import (
	"fmt"

	"github.com/urfave/cli/v2"
)

// Command returns a command that takes the role's options and calls run if
// they are valid. Otherwise it returns one error that lists every problem.
func Command(role Role, name, usage string, run func(c *cli.Context, review *Review) error) *cli.Command {
	return newCommand(name, usage, helpFlags(role),
		func(*cli.Context) Role { return role },
		func(c *cli.Context, l *loader) error { return run(c, newReview(l)) })
}

// ReportCommand is Command for looking at a configuration and not running it.
// It takes the server's options, or with --agent the agent's.
func ReportCommand(name, usage string, run func(c *cli.Context, review *Review) error) *cli.Command {
	const agentFlag = "agent"
	flags := append(helpFlags(Server), &cli.BoolFlag{
		Name: agentFlag, Usage: "Read the configuration as knarr agent would, and take its flags", DisableDefaultText: true,
	})
	role := func(c *cli.Context) Role {
		if c.Bool(agentFlag) {
			return Agent
		}
		return Server
	}
	return newCommand(name, usage, flags, role, func(c *cli.Context, l *loader) error { return run(c, newReview(l)) })
}

func newCommand(name, usage string, flags []cli.Flag, role func(*cli.Context) Role, run func(*cli.Context, *loader) error) *cli.Command {
	return &cli.Command{
		Name:            name,
		Usage:           usage,
		Flags:           flags,
		SkipFlagParsing: true,
		HideHelpCommand: true,
		Action: func(c *cli.Context) error {
			parsed := parseCommandLine(c)
			if parsed.wantsHelp {
				cli.HelpPrinter(c.App.Writer, cli.CommandHelpTemplate, c.Command)
				return nil
			}
			l := load(role(c), parsed.flags, parsed.problems)
			for _, warning := range l.warnings {
				// A closed log is no reason not to start.
				_, _ = fmt.Fprintln(c.App.ErrWriter, "warning:", warning)
			}
			if err := l.problems.err(); err != nil {
				return err
			}
			return run(c, l)
		},
	}
}
