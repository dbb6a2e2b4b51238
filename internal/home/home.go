// Package home locates the files of an ordinary user's knarr.
package home

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"knarr/internal/atomicfile"
)

func below(variable, usual string, names ...string) string {
	dir := os.Getenv(variable)
	if !filepath.IsAbs(dir) {
		dir = filepath.Join(os.Getenv("HOME"), usual)
	}
	return filepath.Join(append([]string{dir}, names...)...)
}

// DataDir is the default data directory.
func DataDir() string { return below("", ".rancher", "knarr") }

// Kubeconfig is where the admin kubeconfig goes by default.
func Kubeconfig() string { return below("", ".kube", "knarr.yaml") }

// ConfigDir is what /etc/rancher/knarr is to root.
func ConfigDir() string { return below("XDG_CONFIG_HOME", ".config", "knarr") }

// ConfigFile is the default config file.
func ConfigFile() string { return filepath.Join(ConfigDir(), "config.yaml") }

// Unit is the systemd user unit.
func Unit() string { return below("XDG_CONFIG_HOME", ".config", "systemd", "user", "knarr.service") }

// Binary is the program that the unit runs.
func Binary() string { return below("", ".local", "bin", "knarr") }

// RunDir holds rootlesskit's state.
func RunDir() string {
	return filepath.Join(cmp.Or(os.Getenv("XDG_RUNTIME_DIR"), fmt.Sprint("/run/user/", os.Getuid())), "knarr")
}

// HasKnarr reports whether this is an ordinary user with a knarr of their own, installed or run by hand.
func HasKnarr() bool {
	return os.Geteuid() != 0 && slices.ContainsFunc([]string{Unit(), DataDir(), ConfigDir()}, atomicfile.Exists)
}
