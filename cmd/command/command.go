// Package command holds what the commands share: flags, the loading of the configuration, and output.
package command

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"

	"github.com/urfave/cli/v2"
	"k8s.io/client-go/rest"

	"knarr/internal/base/kubeclient"
	"knarr/internal/base/shell"
	"knarr/internal/host/datadir"
	"knarr/pkg/daemons/config"
)

// Switch is a boolean flag whose help does not mention that it is off by default.
func Switch(name, usage string, aliases ...string) cli.Flag {
	return &cli.BoolFlag{Name: name, Aliases: aliases, Usage: usage, DisableDefaultText: true}
}

// KubeconfigFlag chooses the cluster for API.
func KubeconfigFlag() cli.Flag {
	return &cli.StringFlag{
		Name: "kubeconfig", Usage: "Kubeconfig `FILE`",
		EnvVars: []string{"KUBECONFIG"}, DefaultText: config.DefaultKubeConfig,
	}
}

// API returns the settings of a client for the chosen cluster.
func API(c *cli.Context) (*rest.Config, error) {
	api, err := kubeclient.Config(cmp.Or(c.String("kubeconfig"), config.DefaultKubeConfig))
	if err != nil {
		return nil, fmt.Errorf("%w: run this as root on a server, or give --kubeconfig", err)
	}
	return api, nil
}

// OutputFlag chooses the format for Print.
func OutputFlag() cli.Flag {
	return &cli.StringFlag{
		Name: "output", Aliases: []string{"o"}, Value: "text", Usage: "`FORMAT`: text or json",
		Action: func(_ *cli.Context, format string) error {
			if format != "text" && format != "json" {
				return fmt.Errorf("--output is text or json, not %q", format)
			}
			return nil
		},
	}
}

// Print writes a list as JSON, or has text write it.
func Print[T any](c *cli.Context, items []T, text func(io.Writer) error) error {
	return PrintValue(c, append([]T{}, items...), text)
}

// PrintValue is Print for a single value.
func PrintValue[T any](c *cli.Context, value T, text func(io.Writer) error) error {
	if c.String("output") != "json" {
		return text(c.App.Writer)
	}
	encoder := json.NewEncoder(c.App.Writer)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// Table writes aligned rows; the first is the heading.
func Table(out io.Writer, rows [][]string) error {
	table := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = strings.Join(strings.Fields(cell), " ")
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	return table.Flush()
}

// ExitCode ends the program with this status, and prints no error.
type ExitCode int

func (c ExitCode) Error() string { return fmt.Sprint("exit status ", int(c)) }

// NeedRoot fails for any other user, and gives root its usual PATH.
func NeedRoot(c *cli.Context) error {
	if datadir.UserHasKnarr() {
		return fmt.Errorf("knarr %s does not work on your rootless knarr now: "+
			"see systemctl --user status knarr. For the system's knarr, use sudo", c.Command.Name)
	}
	if os.Geteuid() != 0 {
		return fmt.Errorf("knarr %s needs root: run it with %s", c.Command.Name, shell.SudoSelf())
	}
	// su and cron leave out where nft and the service tools are.
	return os.Setenv("PATH", os.Getenv("PATH")+":/usr/local/sbin:/usr/sbin:/sbin:/usr/local/bin:/usr/bin:/bin")
}

// NoArguments refuses what a command would otherwise ignore.
func NoArguments(c *cli.Context) error {
	if c.Args().Present() {
		return fmt.Errorf("knarr %s takes only flags: see --help", c.Command.Name)
	}
	return nil
}
