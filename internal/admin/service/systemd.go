package service

import (
	"context"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"knarr/internal/base/atomicfile"
)

const mainUnit = `# Written by knarr install. To change it, use: systemctl edit %[1]s
[Unit]
Description=knarr %[2]s
Wants=network-online.target
Requires=%[1]s-pods.service
After=network-online.target %[1]s-pods.service
StartLimitIntervalSec=0

[Service]
Type=%[3]s
%[4]sExecStart=%[5]s %[2]s
# Pods outlive a stop or a restart.
KillMode=process
Delegate=yes
LimitNOFILE=1048576
LimitNPROC=infinity
LimitCORE=infinity
TasksMax=infinity
TimeoutStartSec=0
Restart=always
RestartSec=5s

[Install]
WantedBy=multi-user.target
`

const podsUnit = `# Written by knarr install.
[Unit]
Description=Pods of knarr, stopped gracefully at shutdown
After=network-online.target remote-fs.target dbus.service containerd.service crio.service docker.service cri-docker.service

[Service]
Type=oneshot
RemainAfterExit=yes
%sExecStop=%s stop-pods
TimeoutStopSec=infinity
`

// scopeDropIn applies to every container. Without it, a shutdown would signal
// them all at once, pods' sandboxes too, and wait 90 s for any that ignores that.
const scopeDropIn = `# Written by knarr install.
[Unit]
Before=%s-pods.service
`

type systemd struct{ Spec }

func (s systemd) unit() string { return s.Name + ".service" }

func (s systemd) Files() []File {
	path := filepath.Join(s.UnitDir, s.unit())
	noSpecifiers := strings.NewReplacer("%", "%%")
	var environment string
	for _, file := range []string{"/etc/default/" + s.Name, "/etc/sysconfig/" + s.Name, path + ".env"} {
		environment += "EnvironmentFile=-" + noSpecifiers.Replace(file) + "\n"
	}
	// The installer admits no quote or backslash in the path.
	binary := `"` + noSpecifiers.Replace(s.Binary) + `"`
	return []File{
		{path, fmt.Sprintf(mainUnit, s.Name, s.Role, s.UnitType, environment, binary), 0o644},
		{filepath.Join(s.UnitDir, s.Name+"-pods.service"), fmt.Sprintf(podsUnit, environment, binary), 0o644},
		s.envFile(path + ".env"),
		{filepath.Join(s.UnitDir, "cri-containerd-.scope.d", s.Name+".conf"), fmt.Sprintf(scopeDropIn, s.Name), 0o644},
	}
}

// whenBooted skips what an image that is being built has no use for.
func whenBooted(ctx context.Context, arguments ...string) error {
	if !atomicfile.Resolves("/run/systemd/system") {
		return nil
	}
	return do(ctx, "systemctl", arguments...)
}

func (systemd) Reload(ctx context.Context) error { return whenBooted(ctx, "daemon-reload") }

func (s systemd) Enable(ctx context.Context) error {
	// By path, units outside systemd's own directories work too.
	files := s.Files()
	if err := do(ctx, "systemctl", "link", "--no-reload", files[1].Path); err != nil {
		return err
	}
	return do(ctx, "systemctl", "enable", files[0].Path)
}

func (s systemd) Disable(ctx context.Context) error {
	pods := s.Name + "-pods.service"
	// Either fails for a unit that was never loaded.
	_ = whenBooted(ctx, "stop", pods)
	_ = whenBooted(ctx, "reset-failed", s.unit(), pods)
	return do(ctx, "systemctl", "disable", "--no-reload", s.unit(), pods)
}

func (s systemd) Start(ctx context.Context) error {
	return do(ctx, "systemctl", "start", "--no-block", s.unit())
}

func (s systemd) Stop(ctx context.Context) error {
	if s.property(ctx, "LoadState") != "loaded" {
		return nil
	}
	return whenBooted(ctx, "stop", s.unit())
}

func (s systemd) Crashed(ctx context.Context) bool {
	return strings.HasPrefix(s.property(ctx, "SubState"), "auto-restart")
}

// property is empty if systemd does not answer.
func (s systemd) property(ctx context.Context, name string) string {
	value, _ := run(ctx, "systemctl", "show", "--value", "--property="+name, s.unit())
	return strings.TrimSpace(value)
}

func (s systemd) Log(ctx context.Context, since time.Time) []string {
	text, _ := run(ctx, "journalctl", "--quiet", "--output=cat", "--lines="+strconv.Itoa(maxLogLines),
		fmt.Sprintf("--since=@%d.%06d", max(since.Unix(), 0), since.Nanosecond()/1000), "_SYSTEMD_UNIT="+s.unit())
	return lines(text)
}

func (s systemd) StartCommand() string   { return "systemctl start " + s.Name }
func (s systemd) RestartCommand() string { return "systemctl restart " + s.Name }
func (s systemd) LogCommand() string     { return "journalctl -eu " + s.Name }
