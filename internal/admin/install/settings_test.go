package install

import (
	"cmp"
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"knarr/internal/admin/installed"
)

// setVariables replaces all the variables that the installer reads.
func setVariables(t *testing.T, variables ...string) {
	for _, variable := range os.Environ() {
		name, _, _ := strings.Cut(variable, "=")
		if strings.Contains(name, "KNARR_") || strings.Contains(name, "K3S_") || isForService(name) {
			t.Setenv(name, "")
			os.Unsetenv(name)
		}
	}
	for _, variable := range variables {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
}

func TestSettings(t *testing.T) {
	for variable, want := range map[string]settings{
		"INSTALL_KNARR_NAME=":                      {},
		"INSTALL_K3S_NAME= edge ":                  {name: "edge"},
		"INSTALL_KNARR_BIN_DIR=/opt/my 100% bin/":  {binDir: "/opt/my 100% bin"},
		"INSTALL_KNARR_SYMLINK=Force":              {symlink: "force"},
		"INSTALL_KNARR_SKIP_ENABLE=true":           {skipEnable: true, skipStart: true},
		"INSTALL_KNARR_TIMEOUT=90s":                {timeout: 90 * time.Second},
		"INSTALL_K3S_EXEC=agent --node-name 'a b'": {arguments: []string{"agent", "--node-name", "a b"}},
		"INSTALL_K3S_SKIP_SELINUX_RPM=true":        {},
		"KILLALL_K3S_SH=/opt/killall":              {killAllScript: "/opt/killall"},
	} {
		setVariables(t, variable)
		want.arguments, want.timeout = append(want.arguments, "--debug"), cmp.Or(want.timeout, 5*time.Minute)
		if got, err := readSettings([]string{"--debug"}); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v", variable, got, err)
		}
	}
}

func TestMistakesInSettings(t *testing.T) {
	for variable, want := range map[string]string{
		"INSTALL_KNARR_NAME=pods":      "INSTALL_KNARR_NAME takes up to 64 letters",
		"INSTALL_KNARR_NAME=a/b":       "INSTALL_KNARR_NAME takes up to 64 letters",
		"INSTALL_KNARR_BIN_DIR=bin":    "INSTALL_KNARR_BIN_DIR must be an absolute path",
		`INSTALL_KNARR_BIN_DIR=/a"b`:   "INSTALL_KNARR_BIN_DIR must be an absolute path",
		"INSTALL_K3S_TYPE=forking":     `INSTALL_KNARR_TYPE is "forking", but takes notify or exec or simple`,
		"INSTALL_KNARR_SKIP_START=yes": `INSTALL_KNARR_SKIP_START is "yes", but takes true or false`,
		"INSTALL_KNARR_TIMEOUT=0s":     "INSTALL_KNARR_TIMEOUT takes a duration",
		"INSTALL_KNARR_EXEC='open":     "INSTALL_KNARR_EXEC cannot be split",
		"INSTALL_K3S_VERSION=v1.2.3":   "INSTALL_KNARR_VERSION is v1.2.3, but this is",
		"INSTALL_K3S_CHANNEL=stable":   "INSTALL_KNARR_CHANNEL does not apply",
		"INSTALL_K3S_SKIP_STARTS=true": "INSTALL_K3S_SKIP_STARTS is not a variable of the installer",
	} {
		setVariables(t, variable)
		if _, err := readSettings(nil); !strings.HasPrefix(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v", variable, err)
		}
	}
}

func TestTheLayoutStaysUntilAVariableIsSet(t *testing.T) {
	was := installed.Layout{Symlink: "skip", ReadOnly: true}
	for variable, want := range map[string]installed.Layout{
		"INSTALL_KNARR_NAME=edge":               was,
		"INSTALL_K3S_SYMLINK=":                  {ReadOnly: true},
		"INSTALL_KNARR_BIN_DIR_READ_ONLY=false": {Symlink: "skip"},
	} {
		setVariables(t, variable)
		i := newTestInstaller(t, installed.Record{Layout: was})
		i.recallLayout()
		if i.Layout != want {
			t.Errorf("%s: got %+v", variable, i.Layout)
		}
	}
}
