package install

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"knarr/internal/admin/installed"
	"knarr/internal/admin/upgrade"
	"knarr/internal/base/atomicfile"
	"knarr/internal/daemon/rootless"
	"knarr/internal/host/datadir"
	"knarr/internal/options"
	"knarr/internal/release"
	"knarr/internal/release/version"
)

const userUnit = `# Written by knarr install --rootless. To change it, use: systemctl --user edit knarr
[Unit]
Description=knarr %[1]s, rootless
StartLimitIntervalSec=0

[Service]
Type=notify
NotifyAccess=all
ExecStart="%%h/.local/bin/knarr" %[1]s --rootless
%[2]sKillMode=mixed
Delegate=yes
TasksMax=infinity
TimeoutStartSec=0
Restart=always
RestartSec=5s

[Install]
WantedBy=default.target
`

func userSystemctl(ctx context.Context, arguments ...string) error {
	cmd := exec.CommandContext(ctx, "systemctl", append([]string{"--user"}, arguments...)...)
	cmd.Env = append(os.Environ(), "XDG_RUNTIME_DIR="+filepath.Dir(datadir.UserRunDir()))
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("systemctl --user %s: %w: %s", strings.Join(arguments, " "), err, bytes.TrimSpace(output))
	}
	return nil
}

// ForUser installs, reconfigures or upgrades an ordinary user's rootless knarr.
func ForUser(ctx context.Context, out io.Writer, arguments []string) error {
	given, err := readSettings(arguments)
	if err := errors.Join(err, given.checkForUser(), rootless.Check()); err != nil {
		return err
	}
	if err := checkUserPlaces(); err != nil {
		return err
	}
	i := &installer{settings: given, Installation: &upgrade.Installation{}}
	if unit, _ := os.ReadFile(datadir.UserUnit()); bytes.Contains(unit, []byte(" agent --rootless")) {
		i.earlier.Service.Role = options.Agent.String()
	}
	if err := i.chooseRole(); err != nil {
		return err
	}
	saved, err := options.Save(i.Role, i.arguments, "")
	if err != nil {
		return err
	} else if saved.ConfigFile != datadir.UserConfigFile() {
		return fmt.Errorf("a user's service reads %s: put the settings there, and leave out --config", datadir.UserConfigFile())
	}
	for _, warning := range saved.Warnings {
		fmt.Fprintln(out, "warning:", warning)
	}
	reportSaved(out, saved)
	if err := writeUserFiles(i.Role, saved); err != nil {
		return err
	}
	if err := startForUser(ctx, out, given); err != nil {
		return err
	}
	fmt.Fprintf(out, "knarr %s is installed as %s. To have it run while you are logged out: sudo loginctl enable-linger %d\n", version.Number(), datadir.UserBinary(), os.Getuid())
	return nil
}

func (s settings) checkForUser() error {
	if s.name+s.binDir+s.unitDir+s.unitType+s.symlink != "" || s.readOnly {
		return errors.New("of the INSTALL_KNARR_ variables that place the service and the programs, none applies to --rootless")
	}
	return nil
}

func hasUserUnit() bool {
	return atomicfile.CheckPlain(datadir.UserUnit()) == nil && installed.HasMark(datadir.UserUnit())
}

func checkUserPlaces() error {
	if atomicfile.Exists(datadir.UserUnit()) && !hasUserUnit() {
		return notOurs(datadir.UserUnit())
	}
	return checkBinaryPlace(datadir.UserBinary())
}

// renderUserUnit keeps the proxy variables of the present unit, but for those that are set, if only to nothing.
func renderUserUnit(role options.Role) []byte {
	const key = "Environment="
	lines := map[string]string{}
	present, _ := os.ReadFile(datadir.UserUnit())
	for line := range strings.Lines(string(present)) {
		if variable, found := strings.CutPrefix(line, key+`"`); found {
			name, _, _ := strings.Cut(variable, "=")
			lines[name] = line
		}
	}
	for _, variable := range os.Environ() {
		if name, value, _ := strings.Cut(variable, "="); isForService(name) && value == "" {
			delete(lines, name)
		} else if isForService(name) {
			lines[name] = key + strings.ReplaceAll(strconv.Quote(variable), "%", "%%") + "\n"
		}
	}
	return fmt.Appendf(nil, userUnit, role, strings.Join(slices.Sorted(maps.Values(lines)), ""))
}

func writeUserFiles(role options.Role, saved *options.Saved) error {
	if saved.Content != nil {
		if err := atomicfile.Write(saved.DropIn, saved.Content, 0o600); err != nil {
			return err
		}
	}
	return errors.Join(upgrade.CopyBinary(release.Self, datadir.UserBinary()), atomicfile.Write(datadir.UserUnit(), renderUserUnit(role), 0o600))
}

func startForUser(ctx context.Context, out io.Writer, given settings) error {
	steps := [][]string{{"daemon-reload"}}
	if !given.skipEnable {
		steps = append(steps, []string{"enable", "knarr"})
	}
	if !given.skipStart {
		fmt.Fprintln(out, "Starting it, and waiting until the node is Ready")
		steps = append(steps, []string{"restart", "knarr"})
	}
	ctx, cancel := context.WithTimeout(ctx, given.timeout)
	defer cancel()
	for _, step := range steps {
		if err := userSystemctl(ctx, step...); err != nil {
			return fmt.Errorf("%w\nIt keeps trying: see journalctl --user -eu knarr", err)
		}
	}
	return nil
}
