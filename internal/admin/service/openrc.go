package service

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"knarr/internal/base/shell"
	"knarr/pkg/daemons/config"
)

const openRCRun = "/sbin/openrc-run"

const initScript = `#!` + openRCRun + `
# Written by knarr install.
description="knarr %[1]s"
supervisor=supervise-daemon
command=%[2]s
command_args=%[1]s
output_log=%[3]s
error_log=%[3]s
pidfile="/run/$RC_SVCNAME.pid"
respawn_delay=5
respawn_max=0
retry=TERM/15/KILL/5
# Pods inherit this. Where it cannot be raised so far, as in a container, it is the most that is allowed.
rc_ulimit="-n $(ulimit -n 1048576 2>/dev/null; ulimit -H -n)"
# Pods outlive a stop or a restart.
rc_cgroup_cleanup=no

set -a
[ ! -f /etc/environment ] || . /etc/environment
. %[4]s
set +a

depend() {
	after net network-online firewall
	want cgroups
}

start_pre() {
	checkpath -f -m 0600 "$output_log"
}

stop_post() {
	if yesno "$RC_GOINGDOWN"; then
		%[5]s stop-pods >>"$output_log" 2>&1
	fi
}
`

const logRotation = `# Written by knarr install.
%s {
	weekly
	rotate 4
	missingok
	notifempty
	copytruncate
}
`

type openRC struct{ Spec }

// LogFile is where the service logs, or empty if the init system keeps its log.
func (s Spec) LogFile() string {
	if s.Init != OpenRC {
		return ""
	}
	return "/var/log/" + s.Name + ".log"
}

func (o openRC) Files() []File {
	env := o.envFile(filepath.Join(filepath.Dir(config.DefaultConfigFile), o.Name+".env"))
	// OpenRC evaluates the command once more.
	binary := shell.Quote(o.Binary)
	script := fmt.Sprintf(initScript, o.Role, shell.Quote(binary), o.LogFile(), env.Path, binary)
	return []File{
		{"/etc/init.d/" + o.Name, script, 0o755},
		{"/etc/logrotate.d/" + o.Name, fmt.Sprintf(logRotation, o.LogFile()), 0o644},
		env,
	}
}

// Reload has nothing to do: OpenRC reads a script each time that it runs it.
func (openRC) Reload(context.Context) error { return nil }

func (o openRC) Enable(ctx context.Context) error {
	return do(ctx, "rc-update", "add", o.Name, "default")
}

func (o openRC) Disable(ctx context.Context) error {
	if _, err := os.Lstat("/etc/runlevels/default/" + o.Name); err != nil {
		return nil //nolint:nilerr // it is not enabled
	}
	return do(ctx, "rc-update", "delete", o.Name, "default")
}

func (o openRC) Start(ctx context.Context) error { return do(ctx, "rc-service", o.Name, "start") }

func (o openRC) Stop(ctx context.Context) error {
	return do(ctx, "rc-service", "--ifexists", "--ifstarted", o.Name, "stop")
}

// Crashed relies on supervise-daemon counting its respawns.
func (o openRC) Crashed(context.Context) bool {
	count, _ := os.ReadFile("/run/openrc/options/" + o.Name + "/start_count")
	return len(count) > 0 && count[0] != '0'
}

func (o openRC) Log(_ context.Context, since time.Time) []string {
	const tail = 1 << 20
	file, err := os.Open(o.LogFile())
	if err != nil {
		return nil
	}
	defer file.Close()
	// This fails for a shorter file, which is then read whole.
	_, _ = file.Seek(-tail, io.SeekEnd)
	text, _ := io.ReadAll(file)
	all := lines(string(text))
	// Lines without a time go with the one before.
	first := 0
	for i, line := range slices.Backward(all) {
		at, err := time.ParseInLocation(time.DateTime, line[:min(len(line), len(time.DateTime))], time.Local)
		if err == nil && at.Before(since.Truncate(time.Second)) {
			first = i + 1
			break
		}
	}
	return all[max(first, len(all)-maxLogLines):]
}

func (o openRC) StartCommand() string   { return "rc-service " + o.Name + " start" }
func (o openRC) RestartCommand() string { return "rc-service " + o.Name + " restart" }
func (o openRC) LogCommand() string     { return "tail " + o.LogFile() }
