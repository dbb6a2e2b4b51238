package setup

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"

	"github.com/urfave/cli/v2"

	"knarr/cmd/command"
	"knarr/internal/options"
)

// ConfigCommand returns knarr config, which checks and explains a configuration without running it.
func ConfigCommand(check command.CheckFunc) *cli.Command {
	checkConfig := func(c *cli.Context, review *options.Review) error {
		if err := check(c.Context, c.App.ErrWriter, review); err != nil {
			return err
		}
		return printValid(c, review)
	}
	// No -o, which is the server's --write-kubeconfig.
	output := &cli.StringFlag{Name: "output", Value: "text", Usage: "Print in this `FORMAT`, text or json"}
	return &cli.Command{
		Name:  "config",
		Usage: "Check or show the configuration",
		Subcommands: []*cli.Command{
			configSubcommand("check", "List every problem in the configuration", checkConfig),
			configSubcommand("show", "Print each value with its origin, secrets masked", showConfig, output),
		},
		Action: func(c *cli.Context) error {
			if c.Args().Present() {
				return fmt.Errorf("unknown command %q: use check or show", c.Args().First())
			}
			return cli.ShowSubcommandHelp(c)
		},
	}
}

// configSubcommand takes the server's options, or with --agent the agent's.
func configSubcommand(name, usage string, run func(*cli.Context, *options.Review) error, own ...cli.Flag) *cli.Command {
	agent := command.Switch("agent", "Read the configuration as knarr agent would, and take its flags")
	role := func(c *cli.Context) options.Role {
		if c.Bool("agent") {
			return options.Agent
		}
		return options.Server
	}
	return &cli.Command{
		Name: name, Usage: usage, SkipFlagParsing: true, HideHelpCommand: true,
		Flags:  slices.Concat(command.OptionFlags(options.Server), []cli.Flag{agent}, own),
		Action: command.WithConfig(role, run),
	}
}

func printValid(c *cli.Context, review *options.Review) error {
	report := review.Report()
	files := "no config file"
	if len(report.Files) > 0 {
		files = strings.Join(report.Files, ", ")
	}
	_, err := fmt.Fprintf(c.App.Writer, "The %s configuration is valid (read %s).\n", report.Role, files)
	return err
}

func showConfig(c *cli.Context, review *options.Review) error {
	if format := c.String("output"); format != "text" && format != "json" {
		return fmt.Errorf("--output: %q is not text or json", format)
	}
	report := review.Report()
	return command.PrintValue(c, report, func(out io.Writer) error { return writeSettings(out, report.Settings) })
}

func writeSettings(out io.Writer, settings []options.Setting) error {
	lines := []string{"OPTION\tVALUE\tORIGIN"}
	for _, setting := range settings {
		lines = append(lines, setting.Name+"\t"+displayValue(setting)+"\t"+setting.Origin)
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	if _, err := fmt.Fprintln(table, strings.Join(lines, "\n")); err != nil {
		return err
	}
	return table.Flush()
}

func displayValue(setting options.Setting) string {
	switch value := setting.Value; {
	case setting.Note != "":
		return "(" + setting.Note + ")"
	case value == "":
		return "(not set)"
	case value != strings.TrimSpace(value) || strings.ContainsFunc(value, unicode.IsControl):
		return strconv.Quote(value)
	default:
		return value
	}
}
