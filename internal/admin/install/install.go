// Package install makes this program the host's knarr service.
package install

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"knarr/internal/admin/installed"
	"knarr/internal/admin/upgrade"
	"knarr/internal/base/shell"
	"knarr/internal/host/runstate"
	"knarr/internal/options"
	"knarr/internal/release"
	"knarr/internal/release/version"
)

type installer struct {
	settings
	// Installation becomes what the host is to have; earlier is what it had.
	*upgrade.Installation
	earlier installed.Record
	saved   *options.Saved
	// toolDir takes the scripts and links.
	toolDir string
}

// Run installs, reconfigures or upgrades, as the host needs.
func Run(ctx context.Context, out io.Writer, arguments []string) error {
	i, err := prepare(out, arguments)
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "Checking this host for knarr %s, as %s %s\n", version.Number(), article(i.Role.String()), i.Role)
	if err := i.checkHost(ctx); err != nil {
		return err
	}
	if err := i.apply(ctx); err != nil {
		return err
	}
	i.sayWhatIsNext()
	return nil
}

func prepare(out io.Writer, arguments []string) (*installer, error) {
	given, err := readSettings(arguments)
	earlier, recordErr := installed.Read()
	if err := errors.Join(err, recordErr, upgrade.Lock()); err != nil {
		return nil, err
	}
	host := installed.Host{Record: earlier, State: runstate.Read()}
	i := &installer{settings: given, earlier: earlier, Installation: &upgrade.Installation{Host: host, Out: out, Timeout: given.timeout}}
	i.recallLayout()
	if err := i.chooseRole(); err != nil {
		return nil, err
	}
	if i.saved, err = options.Save(i.Role, i.arguments, earlier.Service.Env[installed.ConfigVariable]); err != nil {
		return nil, err
	}
	for _, warning := range i.saved.Warnings {
		fmt.Fprintln(out, "warning:", warning)
	}
	i.Config = &i.saved.Config
	if earlier.Service.Name == "" {
		i.Found = installed.Survey(&i.Config.Node)
	} else if earlier.DataDir != i.Config.Node.DataDir {
		i.Found = append(i.Found, slices.DeleteFunc(installed.Survey(&i.Config.Node), func(path string) bool {
			return !strings.HasPrefix(path, i.Config.Node.DataDir)
		})...)
	}
	if err := i.chooseService(); err != nil {
		return nil, err
	}
	return i, i.checkPlaces()
}

func (i *installer) apply(ctx context.Context) error {
	// The checks and packages may have taken long.
	i.State = runstate.Read()
	upgrading := i.earlier.HasService() && !release.Same(release.Self, i.CurrentBinary()) && release.Exists(i.CurrentBinary())
	if !upgrading {
		i.Version = version.Number()
	}
	reportSaved(i.Out, i.saved)
	fmt.Fprintf(i.Out, "Setting up the %s service %s\n", i.Service.Init, i.Service.Name)
	changed, undo, err := i.writeFiles(ctx)
	if err == nil && !upgrading && !i.readOnly {
		err = upgrade.CopyBinary(release.Self, i.Service.Binary)
	}
	if err == nil && !i.skipEnable {
		err = i.Service.Manager().Enable(ctx)
	}
	switch {
	case err != nil:
		return err
	case upgrading && i.skipStart:
		return i.Stage(ctx, release.Self, version.Number(), false)
	case upgrading:
		return i.To(ctx, release.Self, version.Number(), undo)
	case i.skipStart:
		return nil
	case i.State.Running && !changed && !i.forceRestart && i.State.Fingerprint == i.Config.Fingerprint():
		fmt.Fprintln(i.Out, "Nothing has changed, so knarr is not restarted")
		if i.State.Ready() {
			return nil
		}
		return i.Await(ctx, i.State.Started.Add(-time.Second), 0)
	}
	return i.start(ctx, changed, undo)
}

func (i *installer) start(ctx context.Context, changed bool, undo func() error) error {
	manager := i.Service.Manager()
	fmt.Fprintln(i.Out, "Starting it, and waiting until the node is Ready")
	failure := i.Restart(ctx, 0)
	switch {
	case failure == nil:
		return nil
	case changed && i.State.Ready():
		fmt.Fprintln(i.Out, "That failed, so going back to the earlier arguments")
		i.Timeout = max(i.Timeout, upgrade.DefaultTimeout)
		if err := errors.Join(undo(), i.Restart(ctx, 0)); err != nil {
			return fmt.Errorf("%w\ngoing back failed too: %w", failure, err)
		}
		return fmt.Errorf("the new arguments failed, and knarr runs with the earlier ones again: %w", failure)
	case errors.Is(failure, upgrade.ErrSlow):
		return fmt.Errorf("%w\nIt keeps trying: see knarr status, and %s", failure, manager.LogCommand())
	}
	return errors.Join(fmt.Errorf("%w\nThe service is stopped. Correct this and run the installer again. %s", failure, savedNote), manager.Stop(ctx))
}

func (i *installer) sayWhatIsNext() {
	// Paths are whole, because sudo may have a PATH of its own without their directory, as on RHEL.
	manager, knarr := i.Service.Manager(), shell.Quote(i.Service.Binary)
	kubectl := knarr + " kubectl"
	if link := filepath.Join(i.toolDir, "kubectl"); slices.Contains(i.Files, link) {
		kubectl = shell.Quote(link)
	}
	switch {
	case i.skipStart && i.State.Running:
		fmt.Fprintf(i.Out, "\nknarr %s is installed, and takes effect with:\n  sudo %s\n", version.Number(), manager.RestartCommand())
	case i.skipStart:
		fmt.Fprintf(i.Out, "\nknarr %s is installed. To start it:\n  sudo %s\n", version.Number(), manager.StartCommand())
	case i.Role == options.Server:
		fmt.Fprintf(i.Out, "\nknarr %s is running. Next:\n  sudo %s get nodes\n  sudo %s token join    # prints the line that adds a node\n",
			version.Number(), kubectl, knarr)
	default:
		fmt.Fprintf(i.Out, "\nknarr %s is running, and the node %s has joined. Next:\n  sudo %s status\n",
			version.Number(), runstate.Read().NodeName, knarr)
	}
}

const savedNote = "The options are saved: give one again to change it, or remove it with --unset NAME"

func reportSaved(out io.Writer, saved *options.Saved) {
	if len(saved.Kept) > 0 {
		fmt.Fprintln(out, "Keeping the saved options (--unset NAME removes one):", strings.Join(saved.Kept, ", "))
	}
	if len(saved.Dropped) > 0 {
		fmt.Fprintln(out, "No longer set:", strings.Join(saved.Dropped, ", "))
	}
}
