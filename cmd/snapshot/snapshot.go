// Package snapshot is `knarr snapshot`.
package snapshot

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"time"

	"github.com/urfave/cli/v2"

	"knarr/cmd/command"
	"knarr/internal/admin/installed"
	"knarr/internal/base/logging"
	"knarr/internal/base/logging/upstreamlog"
	"knarr/internal/host/datadir"
	"knarr/internal/options"
	"knarr/internal/store/snapshot"
	"knarr/pkg/cluster"
)

const (
	nameOption      = "etcd-snapshot-name"
	retentionOption = "etcd-snapshot-retention"
)

// Command returns the command.
func Command() *cli.Command {
	list := subcommand("ls", "List the snapshots", "", ls)
	list.Aliases, list.Flags = []string{"list", "l"}, append(list.Flags, command.OutputFlag())
	saving := subcommand("save", "Take a snapshot of the running cluster", "", save, nameOption)
	saving.Flags = append(saving.Flags, compressFlag())
	return &cli.Command{
		Name: "snapshot", Aliases: []string{"etcd-snapshot"}, Usage: "Back up and restore the cluster, whatever its datastore", HideHelpCommand: true,
		Subcommands: []*cli.Command{
			saving, list,
			subcommand("delete", "Delete snapshots", "NAME...", remove),
			subcommand("prune", "Keep only the newest snapshots of a name (default: on-demand)", "", prune, nameOption, retentionOption),
			subcommand("restore", "Give a stopped or blank server the cluster in a snapshot", "FILE|NAME", restore,
				"token", "token-file", "cluster-init", "datastore-endpoint", "datastore-cafile", "datastore-certfile", "datastore-keyfile"),
		},
	}
}

func compressFlag() cli.Flag {
	return &cli.BoolFlag{Name: "snapshot-compress", Aliases: []string{"etcd-snapshot-compress"}, Hidden: true, Action: func(_ *cli.Context, on bool) error {
		if !on {
			return errors.New("snapshots are always compressed: leave out --snapshot-compress")
		}
		return nil
	}}
}

type session struct {
	*cli.Context
	host   installed.Host
	keeper snapshot.Keeper
}

func subcommand(name, usage, arguments string, run func(session) error, more ...string) *cli.Command {
	overrides := slices.Concat(more, options.Overrides{"etcd-snapshot-dir"}, options.S3Overrides())
	return &cli.Command{
		Name: name, Usage: usage, ArgsUsage: arguments, Flags: append(overrides.Flags(), options.DataDirFlags()...),
		Action: func(c *cli.Context) error {
			h, err := command.Host(c)
			switch _, running := options.Published(h.State); {
			case err != nil:
				return err
			case h.Role == options.Agent:
				return errors.New("this host is an agent: run this on a server")
			case !running && h.ConfigErr != nil:
				return h.ConfigErr
			case c.Args().Present() != (arguments != ""):
				return fmt.Errorf("knarr snapshot %s takes %s: see --help", name, cmp.Or(arguments, "only flags"))
			}
			cfg := h.InUse()
			cfg.Control.Snapshots.Name = "on-demand"
			if err := overrides.Apply(c, cfg); err != nil {
				return err
			}
			return run(session{c, h, snapshot.Keeper{Log: logging.New(c.App.ErrWriter, false), Control: &cfg.Control, Node: h.State.NodeName}})
		},
	}
}

func save(s session) error {
	v, err := s.host.Vault()
	if err != nil {
		return err
	}
	defer v.Store.Close()
	control := s.keeper.Control
	saved, err := s.keeper.Save(s.Context.Context, v, control.Snapshots.Name)
	if err != nil {
		return err
	}
	fmt.Fprintln(s.App.Writer, "Saved", saved.Path)
	location, err := s.keeper.Upload(s.Context.Context, saved.Path)
	if err == nil && location != "" {
		fmt.Fprintln(s.App.Writer, "Saved", location)
	}
	if s.host.InUse().Control.Snapshots.S3.Enable {
		handed, handErr := s.keeper.HandOver(saved, location)
		if handed && err != nil {
			err = fmt.Errorf("%w\nThe server keeps trying to upload it: see knarr status", err)
		}
		err = errors.Join(err, handErr)
	}
	fmt.Fprintf(s.App.Writer, "Only the token in %s opens it: keep a copy of that off this host.\n", control.Runtime.TokenFile)
	return err
}

func ls(s session) error {
	all, listErr := s.keeper.List(s.Context.Context)
	return errors.Join(listErr, command.Print(s.Context, all, func(out io.Writer) error {
		rows := [][]string{{"Name", "Location", "Size", "Created", "Token"}}
		for _, l := range all {
			number := "-"
			if l.TokenNumber > 0 {
				number = strconv.Itoa(l.TokenNumber)
			}
			rows = append(rows, []string{l.Name, l.Location, strconv.FormatInt(l.Size, 10), l.Created.Format(time.RFC3339), number})
		}
		return command.Table(out, rows)
	}))
}

func (s session) report(removed []snapshot.Listed, err error) error {
	for _, l := range removed {
		fmt.Fprintln(s.App.Writer, "Deleted", l.Location)
	}
	return err
}

func remove(s session) (problems error) {
	for _, name := range s.Args().Slice() {
		problems = errors.Join(problems, s.report(s.keeper.Delete(s.Context.Context, name)))
	}
	return problems
}

func prune(s session) error {
	if s.keeper.Node == "" {
		return errors.New("this needs the server's name, and so a server that has run since the boot")
	}
	return s.report(s.keeper.Prune(s.Context.Context, s.keeper.Control.Snapshots.Name))
}

func restore(s session) error {
	if s.NArg() > 1 {
		return errors.New("name one snapshot")
	}
	control := s.keeper.Control
	locks, err := datadir.Claim(control.DataDir, "server")
	if err != nil {
		return err
	}
	defer locks.Release()
	upstreamlog.New(s.Context.Context, s.keeper.Log, "datastore", false).CaptureLogrus()
	if err := cluster.Restore(s.Context.Context, s.keeper.Log, control, s.Args().First()); err != nil {
		return err
	}
	next := "Now start knarr server"
	if s.IsSet("datastore-endpoint") {
		next += " with the same --datastore-endpoint"
	}
	fmt.Fprintln(s.App.Writer, next+". Agents reconnect once it answers at an address that they know.")
	return nil
}
