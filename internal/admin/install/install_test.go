package install

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"knarr/internal/admin/installed"
	"knarr/internal/admin/service"
	"knarr/internal/base/atomicfile"
	"knarr/internal/host/datadir"
	"knarr/internal/release/version"
)

// emptyHome also has the only program on the PATH: a systemctl that notes its calls.
func emptyHome(t *testing.T) {
	home := t.TempDir()
	t.Chdir(home)
	setVariables(t, "HOME="+home, "XDG_CONFIG_HOME=", "PATH="+home)
	write(t, "systemctl", "#!/bin/sh\necho \"$@\" >>calls\n[ \"$2\" != \"$FAILS\" ]\n")
	write(t, "new-knarr", "a binary")
}

func write(t *testing.T, path, content string) {
	t.Helper()
	if err := atomicfile.Write(path, []byte(content), 0o700); err != nil {
		t.Fatal(err)
	}
}

func read(path string) string {
	content, _ := os.ReadFile(path)
	return string(content)
}

// installRootless is Run, without its check that the host can run rootlesskit.
func installRootless(t *testing.T, line string) (output string, err error) {
	var out strings.Builder
	i := newTestInstaller(t, installed.Record{Service: service.ReadUser()}, strings.Fields(line+" --rootless")...)
	i.rootless, i.self, i.Out = true, "new-knarr", &out
	err = i.run(t.Context())
	return out.String(), err
}

func TestRootlessSteps(t *testing.T) {
	const reload, enable, restart = "--user daemon-reload\n", "--user enable knarr\n", "--user restart knarr\n"
	const starting = "Starting it, and waiting until the node is Ready\n"
	for _, c := range []struct {
		variable, calls, output, failure string
	}{
		{"FAILS=", reload + enable + restart, starting, ""},
		{"INSTALL_KNARR_SKIP_START=true", reload + enable, "", ""},
		{"INSTALL_KNARR_SKIP_ENABLE=true", reload, "", ""},
		{"FAILS=restart", reload + enable + restart, starting,
			"systemctl --user restart knarr: exit status 1: \nIt keeps trying: see journalctl --user -eu knarr"},
	} {
		t.Run(c.variable, func(t *testing.T) {
			emptyHome(t)
			setVariables(t, c.variable)
			if c.failure == "" {
				c.output += fmt.Sprintf("knarr %s is installed as %s. To have it run while you are logged out: "+
					"sudo loginctl enable-linger %d\n", version.Number(), datadir.UserBinary(), os.Getuid())
			}
			output, err := installRootless(t, "--node-name=one")
			if output != c.output || read("calls") != c.calls || fmt.Sprint(err) != cmp.Or(c.failure, "<nil>") {
				t.Errorf("got %v, the output %q and the calls %q", err, output, read("calls"))
			}
			for path, want := range map[string]string{
				".local/bin/knarr":                            "a binary",
				".config/systemd/user/knarr.service":          `ExecStart="%h/.local/bin/knarr" server --rootless`,
				".config/knarr/config.yaml.d/zz-install.yaml": `node-name: "one"`,
			} {
				if !strings.Contains(read(path), want) {
					t.Errorf("%s holds %q", path, read(path))
				}
			}
			if programs, _ := filepath.Glob(".local/bin/*"); len(programs) != 1 {
				t.Errorf("it has made scripts or links: %v", programs)
			}
		})
	}
}

func TestARootlessReinstallKeepsRoleOptionsAndProxies(t *testing.T) {
	for role, c := range map[string]struct{ flags, kept string }{
		"server": {"--node-name=one --token=hush", "node-name, token"},
		"agent":  {"--server=https://s.test:6443 --token=hush", "server, token"},
	} {
		t.Run(role, func(t *testing.T) {
			emptyHome(t)
			setVariables(t, `HTTPS_PROXY=http://a:100%"b"@proxy.test`, "no_proxy=near.test")
			_, firstErr := installRootless(t, role+" "+c.flags)
			first := read(datadir.UserUnit())
			setVariables(t)
			output, err := installRootless(t, "")
			if err := errors.Join(firstErr, err); err != nil {
				t.Fatal(err)
			}
			if second := read(datadir.UserUnit()); second != first || !strings.Contains(output, c.kept) {
				t.Errorf("it said %q, and the unit went from\n%s\nto\n%s", output, first, second)
			}
			setVariables(t, "HTTPS_PROXY=")
			_, err = installRootless(t, "")
			third := read(datadir.UserUnit())
			if err != nil || strings.Contains(third, "HTTPS_PROXY") || !strings.Contains(third, "near.test") {
				t.Errorf("with an empty HTTPS_PROXY: %v\n%s", err, third)
			}
		})
	}
}

func TestRootlessRefusalsChangeNothing(t *testing.T) {
	for _, c := range []struct{ present, arguments, want string }{
		{".local/bin/knarr", "", "the installer has not made it: move it away"},
		{".config/systemd/user/knarr.service", "", "the installer has not made it: move it away"},
		{"other.yaml", "--config=other.yaml", "put the settings there, and leave out --config"},
	} {
		emptyHome(t)
		write(t, c.present, "# mine\n")
		_, err := installRootless(t, c.arguments)
		if !strings.HasSuffix(fmt.Sprint(err), c.want) || read(c.present) != "# mine\n" || read("calls") != "" {
			t.Errorf("%s: got %v, and the calls %q", c.present, err, read("calls"))
		}
	}
}
