package install

import (
	"fmt"
	"io"
	"strings"
	"testing"

	"knarr/internal/admin/installed"
	"knarr/internal/admin/service"
	"knarr/internal/admin/upgrade"
	"knarr/internal/options"
	"knarr/pkg/daemons/config"
)

func newTestInstaller(t *testing.T, earlier installed.Record, arguments ...string) *installer {
	t.Helper()
	given, err := readSettings(arguments)
	if err != nil {
		t.Fatal(err)
	}
	i := &installer{settings: given, earlier: earlier, Installation: &upgrade.Installation{Out: io.Discard}}
	i.Record = earlier
	return i
}

func TestChooseRole(t *testing.T) {
	for _, c := range []struct{ earlier, url, argument, want string }{
		{"", "", "--config=/dev/null", "server"},
		{"", "", "agent", "agent"},
		{"", "https://s.test:6443", "--debug", "agent"},
		{"", "https://s.test:6443", "server", "server"},
		{"agent", "", "--debug", "agent"},
		{"agent", "", "server", "this host is set up as an agent"},
		{"server", "https://s.test:6443", "--debug", "this host is set up as a server"},
		{"", "", "worker", "the first argument must be server, agent or a flag"},
	} {
		setVariables(t, "K3S_URL="+c.url)
		i := newTestInstaller(t, installed.Record{Service: service.Spec{Role: c.earlier}}, c.argument)
		err := i.chooseRole()
		got := i.Role.String()
		if err != nil {
			got = err.Error()
		}
		if !strings.HasPrefix(got, c.want) {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestPlaceService(t *testing.T) {
	packaged := installed.Record{
		Service: service.Spec{Name: "knarr-edge", Binary: packagedBinary, UnitDir: "/units", UnitType: "exec"},
		Files:   []string{"/units/knarr-edge.service"},
	}
	const refusal = "knarr is installed as the service knarr-edge"
	for _, c := range []struct {
		earlier        installed.Record
		role           options.Role
		variable, want string
	}{
		{installed.Record{}, options.Server, "BIN_DIR=/b", "knarr /b/knarr /etc/systemd/system notify /b"},
		{installed.Record{}, options.Agent, "BIN_DIR=/b", "knarr-agent /b/knarr /etc/systemd/system notify /b"},
		{packaged, options.Server, "NAME=", "knarr-edge /usr/bin/knarr /units exec /usr/local/bin"},
		{packaged, options.Server, "TYPE=simple", "knarr-edge /usr/bin/knarr /units simple /usr/local/bin"},
		{packaged, options.Server, "NAME=other", refusal},
		{packaged, options.Server, "BIN_DIR=/b", refusal},
		{packaged, options.Server, "SYSTEMD_DIR=/other", refusal},
	} {
		setVariables(t, "INSTALL_KNARR_"+c.variable)
		i := newTestInstaller(t, c.earlier)
		i.Role = c.role
		err := i.placeService()
		spec := i.Service
		got := strings.Join([]string{spec.Name, spec.Binary, spec.UnitDir, spec.UnitType, i.toolDir}, " ")
		if err != nil {
			got = err.Error()
		}
		if !strings.HasPrefix(got, c.want) {
			t.Errorf("%s: got %s, want %s", c.variable, got, c.want)
		}
	}
}

func TestTheServiceKeepsItsVariables(t *testing.T) {
	was := map[string]string{"HTTPS_PROXY": "old", installed.ConfigVariable: "/old.yaml"}
	for _, c := range []struct{ variable, configFile, want string }{
		{"EDITOR=vi", "/old.yaml", "map[HTTPS_PROXY:old KNARR_CONFIG_FILE:/old.yaml]"},
		{"K3S_TOKEN=hush", config.DefaultConfigFile, "map[HTTPS_PROXY:old]"},
		{"HTTPS_PROXY=", config.DefaultConfigFile, "map[]"},
		{"CONTAINERD_NO_PROXY=a", config.DefaultConfigFile, "map[CONTAINERD_NO_PROXY:a HTTPS_PROXY:old]"},
	} {
		setVariables(t, c.variable)
		i := newTestInstaller(t, installed.Record{Service: service.Spec{Env: was}})
		i.saved = &options.Saved{ConfigFile: c.configFile}
		if got := fmt.Sprint(i.serviceEnvironment()); got != c.want {
			t.Errorf("%s: got %s, want %s", c.variable, got, c.want)
		}
	}
}
