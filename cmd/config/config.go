// Package config is the knarr config command, which checks and explains a
// configuration without running it.
package config

import (
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"

	"github.com/urfave/cli/v2"

	"knarr/internal/daemon/preflight"
	"knarr/internal/options"
)

const outputFlag = "output"

// Command returns knarr config.
func Command() *cli.Command {
	showCommand := options.ReportCommand("show", "Print each value with its origin, secrets masked", show)
	// No -o, which is the server's --write-kubeconfig.
	showCommand.Flags = append(showCommand.Flags, &cli.StringFlag{Name: outputFlag, Value: "text", Usage: "Print in this `FORMAT`, text or json"})
	return &cli.Command{
		Name:  "config",
		Usage: "Check or show the configuration",
		Subcommands: []*cli.Command{
			options.ReportCommand("check", "List every problem in the configuration", check),
			showCommand,
		},
		Action: func(c *cli.Context) error {
			if c.Args().Present() {
				return fmt.Errorf("unknown command %q: use check or show", c.Args().First())
			}
			return cli.ShowSubcommandHelp(c)
		},
	}
}

func check(c *cli.Context, review *options.Review) error {
	if err := preflight.Check(c.Context, c.App.ErrWriter, review); err != nil {
		return err
	}
	report := review.Report()
	files := "no config file"
	if len(report.Files) > 0 {
		files = strings.Join(report.Files, ", ")
	}
	_, err := fmt.Fprintf(c.App.Writer, "The %s configuration is valid (read %s).\n", report.Role, files)
	return err
}

func show(c *cli.Context, review *options.Review) error {
	report := review.Report()
	switch format := c.String(outputFlag); format {
	case "text":
		return writeTable(c.App.Writer, report.Settings)
	case "json":
		encoder := json.NewEncoder(c.App.Writer)
		encoder.SetIndent("", "  ")
		encoder.SetEscapeHTML(false)
		return encoder.Encode(report)
	default:
		return fmt.Errorf("--output: %q is not text or json", format)
	}
}

func writeTable(out io.Writer, settings []options.Setting) error {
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
