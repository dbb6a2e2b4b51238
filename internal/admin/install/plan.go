package install

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"knarr/internal/admin/installed"
	"knarr/internal/admin/service"
	"knarr/internal/options"
	"knarr/pkg/daemons/config"
)

const (
	// packagedBinary belongs to the .deb or .rpm.
	packagedBinary = "/usr/bin/knarr"
	defaultBinDir  = "/usr/local/bin"
)

func (i *installer) chooseRole() error {
	role := i.earlier.Service.Role
	if cmp.Or(os.Getenv("KNARR_URL"), os.Getenv("K3S_URL")) != "" {
		role = options.Agent.String()
	}
	if len(i.arguments) > 0 && !strings.HasPrefix(i.arguments[0], "-") {
		role, i.arguments = i.arguments[0], i.arguments[1:]
	}
	if role == "" {
		// A fleet may share one file, so its other keys do not tell.
		if at := options.ServerInFile(i.arguments); at != "" {
			return fmt.Errorf("%s names a server to join, so say as what: `knarr install agent` adds a node, and `knarr install server` "+
				"another control plane. With install.sh, end the command in `sh -s - agent` or `sh -s - server`", at)
		}
	}
	switch role {
	case options.Agent.String():
		i.Role = options.Agent
	case options.Server.String(), "":
		i.Role = options.Server
	default:
		return errors.New("the first argument must be server, agent or a flag")
	}
	if was := i.earlier.Service.Role; was != "" && was != i.Role.String() {
		return fmt.Errorf("this host is set up as %s %s: to change that, first run knarr uninstall --purge, which deletes its data", article(was), was)
	}
	return nil
}

func article(role string) string {
	if role == options.Agent.String() {
		return "an"
	}
	return "a"
}

// chooseService keeps of the earlier service whatever is not given anew.
func (i *installer) chooseService() (err error) {
	was := i.earlier.Service
	spec := service.Spec{
		Role: i.Role.String(), Name: was.Name, Binary: was.Binary, Env: map[string]string{},
		UnitDir: cmp.Or(i.unitDir, was.UnitDir, "/etc/systemd/system"), UnitType: cmp.Or(i.unitType, was.UnitType, "notify"),
	}
	if spec.Init, err = service.DetectInit(); err != nil {
		return err
	}
	switch {
	case i.name != "":
		spec.Name = "knarr-" + i.name
	case spec.Name == "" && i.Role == options.Agent:
		spec.Name = "knarr-agent"
	case spec.Name == "":
		spec.Name = "knarr"
	}
	self, _ := os.Executable()
	switch {
	case i.binDir != "":
		spec.Binary = filepath.Join(i.binDir, "knarr")
	case i.earlier.HasService():
	case self == packagedBinary:
		spec.Binary = packagedBinary
	case !i.readOnly && unix.Access(defaultBinDir, unix.W_OK) != nil && unix.Access("/opt/bin", unix.W_OK) == nil:
		spec.Binary = "/opt/bin/knarr"
	default:
		spec.Binary = defaultBinDir + "/knarr"
	}
	if i.toolDir = filepath.Dir(spec.Binary); spec.Binary == packagedBinary {
		i.toolDir = defaultBinDir
	}
	if i.earlier.HasService() && (spec.Name != was.Name || spec.Binary != was.Binary || spec.UnitDir != was.UnitDir) {
		return fmt.Errorf("knarr is installed as the service %s, from %s: to rename or move it, first run knarr uninstall, which keeps its data", was.Name, was.Binary)
	}
	maps.Copy(spec.Env, was.Env)
	for _, variable := range os.Environ() {
		if name, value, _ := strings.Cut(variable, "="); isForService(name) {
			spec.Env[name] = value
		}
	}
	if spec.Env[installed.ConfigVariable] = i.saved.ConfigFile; i.saved.ConfigFile == config.DefaultConfigFile {
		delete(spec.Env, installed.ConfigVariable)
	}
	maps.DeleteFunc(spec.Env, func(_, value string) bool { return value == "" })
	i.Service = spec
	return nil
}
