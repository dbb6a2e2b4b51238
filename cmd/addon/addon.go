// Package addon is the `knarr addon` command.
package addon

import (
	"cmp"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/urfave/cli/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"knarr/cmd/command"
	"knarr/internal/addon/live"
	"knarr/internal/addon/source"
	k3sv1 "knarr/pkg/apis/k3s/v1"
	"knarr/pkg/daemons/config"
)

// Command returns the command.
func Command() *cli.Command {
	flags := func(own ...cli.Flag) []cli.Flag {
		return slices.Concat(own, []cli.Flag{command.OutputFlag(), command.KubeconfigFlag()}, command.DataDirFlags())
	}
	timeout := &cli.DurationFlag{Name: "timeout", Value: 5 * time.Minute, Usage: "Give up after this `DURATION`"}
	force := &cli.BoolFlag{
		Name: "force", Usage: "Also delete the objects that hold data, such as claims and Namespaces, and lose that data",
	}
	return &cli.Command{
		Name: "addon", Usage: "Inspect the files of the manifests directory", HideHelpCommand: true,
		Subcommands: []*cli.Command{
			{Name: "list", Aliases: []string{"ls"}, Usage: "List the Addons", Flags: flags(), Action: connected(list)},
			{
				Name: "check", Usage: "Check files or directories without a cluster",
				ArgsUsage: "PATH...", Flags: []cli.Flag{command.OutputFlag()}, Action: check,
			},
			{
				Name: "render", Usage: "Print the objects of manifests, kustomizations or Compose files, without a cluster",
				ArgsUsage: "PATH...", Flags: []cli.Flag{command.OutputFlag()}, Action: render,
			},
			{
				Name: "diff", Usage: "Show what applying files, or the whole directory, would change",
				ArgsUsage: "[PATH...]", Flags: flags(), Action: connected(diff),
			},
			{
				Name: "wait", Usage: "Wait until Addons, or all of them, are Ready",
				ArgsUsage: "[NAME...]", Flags: flags(timeout), Action: connected(wait),
			},
			{
				Name: "prune", Usage: "Delete the objects that an Addon's file no longer declares",
				ArgsUsage: "NAME...", Flags: flags(force), Action: connected(prune),
			},
		},
	}
}

// session is a command's link to the cluster and to this host's directory.
type session struct {
	*cli.Context
	addons  k3sv1.Client
	cluster *live.Cluster
	root    string
}

func connected(run func(session) error) cli.ActionFunc {
	return func(c *cli.Context) error {
		api, err := command.API(c)
		if err != nil {
			return err
		}
		addons, addonsErr := k3sv1.NewClient(api)
		cluster, clusterErr := live.NewCluster(api)
		if err := cmp.Or(addonsErr, clusterErr); err != nil {
			return err
		}
		dataDir, err := command.DataDir(c)
		if err != nil {
			return err
		}
		control := config.Control{DataDir: dataDir}
		return run(session{Context: c, addons: addons, cluster: cluster, root: control.ManifestsDir()})
	}
}

func (s session) fetch() (map[string]*k3sv1.Addon, error) {
	all, err := s.addons.List(s.Context.Context, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	byName := map[string]*k3sv1.Addon{}
	for i, addon := range all.Items {
		byName[addon.Name] = &all.Items[i]
	}
	return byName, nil
}

// nameOf accepts an Addon's name, or the path of its file.
func (s session) nameOf(given string, addons map[string]*k3sv1.Addon) string {
	if addons[given] != nil || filepath.Ext(given) == "" {
		return given
	}
	if relative, inside := s.relative(given); inside {
		return source.Name(relative)
	}
	if byPath := source.Name(filepath.Clean(given)); addons[byPath] != nil {
		return byPath
	}
	return given
}

func (s session) relative(path string) (relative string, inside bool) {
	absolute, err := filepath.Abs(path)
	if err == nil {
		relative, err = filepath.Rel(s.root, absolute)
	}
	return relative, err == nil && filepath.IsLocal(relative)
}

// wanted leaves out the files that are skipped, or that the server has disabled.
func wanted(listing source.Listing, addons map[string]*k3sv1.Addon) map[string]*source.File {
	files := map[string]*source.File{}
	for name, file := range listing.Files {
		if addon := addons[name]; !file.Skipped && (addon == nil || addon.Status.State != k3sv1.StateDisabled) {
			files[name] = file
		}
	}
	return files
}

func list(s session) error {
	if s.Args().Present() {
		return fmt.Errorf("list takes no names: try `knarr kubectl describe addon -n kube-system %s`", s.Args().First())
	}
	all, err := s.addons.List(s.Context.Context, metav1.ListOptions{})
	if err != nil {
		return err
	}
	return command.Print(s.Context, all.Items, func(out io.Writer) error {
		rows := [][]string{{"NAME", "STATE", "OBJECTS", "FILE", "MESSAGE"}}
		for _, addon := range all.Items {
			file := addon.Spec.Source
			if relative, inside := s.relative(file); inside {
				file = relative
			}
			objects := strconv.Itoa(len(addon.Status.Objects))
			rows = append(rows, []string{addon.Name, string(addon.Status.State), objects, file, addon.Status.Message})
		}
		return command.Table(out, rows)
	})
}
