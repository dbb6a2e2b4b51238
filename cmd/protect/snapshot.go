package protect

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"knarr/cmd/command"
	"knarr/internal/admin/installed"
	"knarr/internal/base/logging"
	"knarr/internal/base/logging/upstreamlog"
	"knarr/internal/controlplane/egress"
	"knarr/internal/host/datadir"
	"knarr/internal/options"
	"knarr/internal/store/snapshot"
	"knarr/pkg/cluster"
)

const (
	nameOption      = "etcd-snapshot-name"
	retentionOption = "etcd-snapshot-retention"
)

// SnapshotCommand returns knarr snapshot.
func SnapshotCommand() *cli.Command {
	list := snapshotSubcommand("ls", "List the snapshots, or the volumes in one", "[FILE|NAME]", listSnapshots,
		"token", "token-file")
	list.Aliases = []string{"list", "l"}
	list.Flags = append(list.Flags, command.OutputFlag())
	saving := snapshotSubcommand("save", "Take a snapshot of the running cluster", "", saveSnapshot,
		nameOption, "snapshot-volumes")
	saving.Flags = append(saving.Flags, compressFlag())
	restore := snapshotSubcommand("restore",
		"Restore a snapshot or a k3s backup on a stopped or blank server, or one volume with --claim",
		"FILE|NAME", restoreSnapshot, append([]string{"token", "token-file"}, datastoreOptions()...)...)
	restore.Flags = append(volumeRestoreFlags(), restore.Flags...)
	password := snapshotSubcommand("password", "Print the password with which restic reads the backups of a claim",
		"FILE|NAME", printPassword, "token", "token-file")
	password.Flags = append([]cli.Flag{claimFlag("The claim, as `NAMESPACE/NAME`")}, password.Flags...)
	return &cli.Command{
		Name: "snapshot", Aliases: []string{"etcd-snapshot"},
		Usage: "Back up and restore the cluster, whatever its datastore", HideHelpCommand: true,
		Subcommands: []*cli.Command{
			saving, list,
			snapshotSubcommand("delete", "Delete snapshots", "NAME...", deleteSnapshots),
			snapshotSubcommand("prune", "Keep only the newest snapshots of a name (default: on-demand)",
				"", pruneSnapshots, nameOption, retentionOption),
			restore, password,
		},
	}
}

func datastoreOptions() []string {
	return []string{"cluster-init", "datastore-endpoint", "datastore-cafile", "datastore-certfile", "datastore-keyfile"}
}

func compressFlag() cli.Flag {
	return &cli.BoolFlag{
		Name: "snapshot-compress", Aliases: []string{"etcd-snapshot-compress"}, Hidden: true,
		Action: func(_ *cli.Context, on bool) error {
			if !on {
				return errors.New("snapshots are always compressed: leave out --snapshot-compress")
			}
			return nil
		},
	}
}

type snapshotSession struct {
	*cli.Context
	host   installed.Host
	keeper snapshot.Keeper
}

func snapshotSubcommand(name, usage, arguments string, run func(snapshotSession) error, more ...string) *cli.Command {
	overrides := slices.Concat(more, locationOptions())
	return &cli.Command{
		Name: name, Usage: usage, ArgsUsage: arguments,
		Flags: append(snapshotFlags(overrides), command.DataDirFlags()...),
		Action: func(c *cli.Context) error {
			h, err := command.Host(c)
			switch _, running := options.Published(h.State); {
			case err != nil:
				return err
			case h.Role == options.Agent:
				return errors.New("this host is an agent: run this on a server")
			case !running && h.ConfigErr != nil:
				return h.ConfigErr
			case c.Args().Present() != (arguments != "") && !strings.HasPrefix(arguments, "["):
				return fmt.Errorf("knarr snapshot %s takes %s: see --help", name, cmp.Or(arguments, "only flags"))
			}
			cfg := h.InUse()
			cfg.Control.Snapshots.Name = "on-demand"
			if err := cfg.Override(command.GivenFlags(c, overrides...)); err != nil {
				return err
			}
			log := logging.New(c.App.ErrWriter, false)
			return run(snapshotSession{c, h, snapshot.Keeper{
				Log: log, Control: &cfg.Control, Node: h.State.NodeName, Nodes: egress.DialThroughServer,
			}})
		},
	}
}

// snapshotFlags rewords the server options whose help is about starting a server.
func snapshotFlags(names []string) []cli.Flag {
	flags := command.OverrideFlags(names...)
	for _, flag := range flags {
		switch flag.Names()[0] {
		case "token":
			flag.(*cli.StringFlag).Usage = "Token that opens the snapshot: the cluster's when it was taken"
		case "cluster-init":
			flag.(*cli.BoolFlag).Usage = "Restore into embedded etcd, so that more servers can join"
		}
	}
	return flags
}

// locationOptions names the server options that say where snapshots are kept.
func locationOptions() []string {
	names := []string{"etcd-snapshot-dir"}
	for _, option := range options.Describe(options.Server) {
		if strings.HasPrefix(option.Name, "etcd-s3") {
			names = append(names, option.Name)
		}
	}
	return names
}

func saveSnapshot(s snapshotSession) error {
	v, err := s.host.Vault()
	if err != nil {
		return err
	}
	defer v.Store.Close()
	control := s.keeper.Control
	saved, volumes, err := s.keeper.Take(s.Context.Context, v, control.Snapshots.Name)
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
	fmt.Fprintf(s.App.Writer, "Only the token in %s opens it: keep a copy of that off this host.\n",
		control.Runtime.TokenFile)
	return errors.Join(err, s.reportVolumes(volumes))
}

func listSnapshots(s snapshotSession) error {
	switch {
	case s.NArg() > 1:
		return errors.New("name one snapshot")
	case s.NArg() == 1:
		return listVolumes(s)
	}
	all, listErr := s.keeper.List(s.Context.Context)
	return errors.Join(listErr, command.Print(s.Context, all, func(out io.Writer) error {
		rows := [][]string{{"Name", "Location", "Size", "Created", "Token", "Volumes"}}
		for _, l := range all {
			number := "-"
			if l.TokenNumber > 0 {
				number = strconv.Itoa(l.TokenNumber)
			}
			volumes := "-"
			if l.Volumes != nil {
				volumes = l.Volumes.String()
			}
			size, created := strconv.FormatInt(l.Size, 10), l.Created.Format(time.RFC3339)
			rows = append(rows, []string{l.Name, l.Location, size, created, number, volumes})
		}
		return command.Table(out, rows)
	}))
}

func (s snapshotSession) report(removed []snapshot.Listed, err error) error {
	for _, l := range removed {
		fmt.Fprintln(s.App.Writer, "Deleted", l.Location)
	}
	return err
}

func deleteSnapshots(s snapshotSession) (problems error) {
	for _, name := range s.Args().Slice() {
		problems = errors.Join(problems, s.report(s.keeper.Delete(s.Context.Context, name)))
	}
	return errors.Join(problems, s.keeper.Collect(s.Context.Context))
}

func pruneSnapshots(s snapshotSession) error {
	if s.keeper.Node == "" {
		return errors.New("this needs the server's name, and so a server that has run since the boot")
	}
	err := s.report(s.keeper.Prune(s.Context.Context, s.keeper.Control.Snapshots.Name))
	return errors.Join(err, s.keeper.Collect(s.Context.Context))
}

func restoreSnapshot(s snapshotSession) error {
	switch {
	case s.NArg() > 1:
		return errors.New("name one snapshot")
	case s.IsSet("claim"):
		return restoreClaim(s)
	case s.Bool("overwrite"):
		return errors.New("--overwrite needs --claim: a restore of the cluster replaces no volume's files")
	}
	control := s.keeper.Control
	locks, err := datadir.Claim(control.DataDir, "server")
	if err != nil {
		return err
	}
	defer locks.Release()
	upstreamlog.New(s.Context.Context, s.keeper.Log, "datastore", false).CaptureLogrus()
	err = cluster.RestoreOnto(s.Context.Context, s.keeper.Log, control, s.Args().First(), s.StringSlice("node"))
	if err != nil {
		return err
	}
	next := "Now start knarr server"
	if s.IsSet("datastore-endpoint") {
		next += " with the same --datastore-endpoint"
	}
	fmt.Fprintln(s.App.Writer, next+". Agents reconnect once it answers at an address that they know.")
	return nil
}
