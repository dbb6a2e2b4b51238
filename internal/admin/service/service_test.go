package service

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"knarr/internal/base/atomicfile"
)

func edge(initSystem string) Spec {
	return Spec{
		Init: initSystem, Name: "knarr-edge", Role: "agent", Binary: "/opt/my 100% bin/knarr",
		UnitDir: "/etc/systemd/system", UnitType: "notify",
		Env: map[string]string{"HTTPS_PROXY": `http://a:$b%c"@proxy.test`, "no_proxy": "near.test"},
	}
}

// Installed hosts have these files, and another version must work with them after an upgrade or a rollback.
func TestFiles(t *testing.T) {
	t.Setenv("HOME", "/home/one")
	t.Setenv("XDG_CONFIG_HOME", "")
	for name, unit := range map[string]Unit{
		"systemd": edge(Systemd).Manager(), "openrc": edge(OpenRC).Manager(), "user": User{edge("")},
	} {
		var got strings.Builder
		for _, file := range unit.Files() {
			fmt.Fprintf(&got, "==> %s %o\n%s", file.Path, file.Mode, file.Content)
		}
		if want, err := os.ReadFile("testdata/" + name + ".txt"); err != nil || got.String() != string(want) {
			t.Errorf("%s (%v): got\n%s\nwant\n%s", name, err, &got, want)
		}
	}
}

func TestAUsersUnitIsReadBack(t *testing.T) {
	t.Setenv("XDG_CONFIG_HOME", t.TempDir())
	if got := ReadUser(); got.Role != "" || len(got.Env) > 0 {
		t.Errorf("with no unit: %+v", got)
	}
	want := edge("")
	file := User{want}.Files()[0]
	if err := atomicfile.Write(file.Path, []byte(file.Content), file.Mode); err != nil {
		t.Fatal(err)
	}
	if got := ReadUser(); got.Role != want.Role || !maps.Equal(got.Env, want.Env) {
		t.Errorf("got %+v", got)
	}
}

// fakeInit leaves only stand-ins for the init systems' programs on the PATH. They
// print answer, and the returned function lists their calls.
func fakeInit(t *testing.T, answer string) func() string {
	dir := t.TempDir()
	t.Setenv("PATH", dir)
	for _, name := range []string{"systemctl", "rc-update", "rc-service"} {
		script := fmt.Sprintf("#!/bin/sh\necho %s \"$@\" >>\"$PATH/calls\"\necho %s\n", name, answer)
		if err := os.WriteFile(filepath.Join(dir, name), []byte(script), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	return func() string {
		calls, _ := os.ReadFile(filepath.Join(dir, "calls"))
		return strings.TrimSpace(string(calls))
	}
}

func TestCommands(t *testing.T) {
	system, openRC := edge(Systemd).Manager(), edge(OpenRC).Manager()
	for _, c := range []struct {
		step func(context.Context) error
		want string
	}{
		{system.Enable, "systemctl link --no-reload /etc/systemd/system/knarr-edge-pods.service\n" +
			"systemctl enable /etc/systemd/system/knarr-edge.service"},
		{system.Start, "systemctl start --no-block knarr-edge.service"},
		{system.Stop, "systemctl show --value --property=LoadState knarr-edge.service"},
		{openRC.Enable, "rc-update add knarr-edge default"},
		{openRC.Start, "rc-service knarr-edge start"},
		{openRC.Stop, "rc-service --ifexists --ifstarted knarr-edge stop"},
		{User{}.Disable, "systemctl --user disable --now knarr"},
	} {
		calls := fakeInit(t, "not-found")
		if err := c.step(t.Context()); err != nil || calls() != c.want {
			t.Errorf("got %q, %v, want %q", calls(), err, c.want)
		}
	}
}

func TestSystemdTellsOfACrash(t *testing.T) {
	for state, want := range map[string]bool{"auto-restart": true, "auto-restart-queued": true, "start": false} {
		fakeInit(t, state)
		if got := edge(Systemd).Manager().Crashed(t.Context()); got != want {
			t.Errorf("%s: got %t", state, got)
		}
	}
}
