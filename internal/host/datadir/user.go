package datadir

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"knarr/internal/base/atomicfile"
)

// userPath joins names to the directory that the variable names, or else to the usual one in $HOME.
func userPath(variable, usual string, names ...string) string {
	dir := os.Getenv(variable)
	if !filepath.IsAbs(dir) {
		dir = filepath.Join(os.Getenv("HOME"), usual)
	}
	return filepath.Join(append([]string{dir}, names...)...)
}

// UserDataDir is the default data directory of a rootless knarr.
func UserDataDir() string { return userPath("", ".rancher", "knarr") }

// UserKubeconfig is where the admin kubeconfig goes by default.
func UserKubeconfig() string { return userPath("", ".kube", "knarr.yaml") }

// UserConfigDir is a rootless knarr's counterpart of /etc/rancher/knarr.
func UserConfigDir() string { return userPath("XDG_CONFIG_HOME", ".config", "knarr") }

// UserConfigFile is the default config file.
func UserConfigFile() string { return filepath.Join(UserConfigDir(), "config.yaml") }

// UserUnit is the systemd user unit.
func UserUnit() string {
	return userPath("XDG_CONFIG_HOME", ".config", "systemd", "user", "knarr.service")
}

// UserBinary is the program that the unit runs.
func UserBinary() string { return userPath("", ".local", "bin", "knarr") }

// UserRunDir holds rootlesskit's state.
func UserRunDir() string {
	return filepath.Join(cmp.Or(os.Getenv("XDG_RUNTIME_DIR"), fmt.Sprint("/run/user/", os.Getuid())), "knarr")
}

// UserHasKnarr reports whether this is an ordinary user with a knarr of their own, installed or run by hand.
func UserHasKnarr() bool {
	traces := []string{UserUnit(), UserDataDir(), UserConfigDir()}
	return os.Geteuid() != 0 && slices.ContainsFunc(traces, atomicfile.Exists)
}
