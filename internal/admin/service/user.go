package service

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"knarr/internal/host/datadir"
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

// User is a rootless knarr's unit in the user's own systemd. Its name and
// paths are fixed, so only the Role and Env of its Spec count.
type User struct{ Spec }

// ReadUser recovers the Spec from the user's unit, which is a rootless install's only record.
func ReadUser() Spec {
	spec := Spec{Name: "knarr", Binary: datadir.UserBinary(), Env: map[string]string{}}
	// Without a unit, there is no role and there are no variables.
	unit, _ := os.ReadFile(datadir.UserUnit())
	if role := regexp.MustCompile(` (server|agent) --rootless`).FindSubmatch(unit); role != nil {
		spec.Role = string(role[1])
	}
	for _, line := range lines(string(unit)) {
		quoted, isVariable := strings.CutPrefix(line, "Environment=")
		variable, err := strconv.Unquote(strings.ReplaceAll(quoted, "%%", "%"))
		if isVariable && err == nil {
			name, value, _ := strings.Cut(variable, "=")
			spec.Env[name] = value
		}
	}
	return spec
}

// Files returns the unit, which is private because a proxy's URL may hold a password.
func (u User) Files() []File {
	var environment []string
	for name, value := range u.Env {
		quoted := strings.ReplaceAll(strconv.Quote(name+"="+value), "%", "%%")
		environment = append(environment, "Environment="+quoted+"\n")
	}
	slices.Sort(environment)
	return []File{{datadir.UserUnit(), fmt.Sprintf(userUnit, u.Role, strings.Join(environment, "")), 0o600}}
}

// Reload makes a change of the unit known.
func (User) Reload(ctx context.Context) error { return userSystemctl(ctx, "daemon-reload") }

// Enable has the unit start with the user's systemd.
func (User) Enable(ctx context.Context) error { return userSystemctl(ctx, "enable", "knarr") }

// Disable also stops the unit, and its pods with it.
func (User) Disable(ctx context.Context) error {
	return userSystemctl(ctx, "disable", "--now", "knarr")
}

// Restart returns once knarr has told systemd that it is ready.
func (User) Restart(ctx context.Context) error { return userSystemctl(ctx, "restart", "knarr") }

// LogCommand is for the user to type.
func (User) LogCommand() string { return "journalctl --user -eu knarr" }

func userSystemctl(ctx context.Context, arguments ...string) error {
	cmd := exec.CommandContext(ctx, "systemctl", append([]string{"--user"}, arguments...)...)
	cmd.Env = append(os.Environ(), "XDG_RUNTIME_DIR="+filepath.Dir(datadir.UserRunDir()))
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("systemctl --user %s: %w: %s", strings.Join(arguments, " "), err, bytes.TrimSpace(output))
	}
	return nil
}
