package install

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"knarr/internal/admin/installed"
	"knarr/internal/admin/service"
	"knarr/internal/host/datadir"
	"knarr/internal/options"
	"knarr/pkg/daemons/config"
)

const (
	// packagedBinary belongs to the .deb or .rpm.
	packagedBinary = "/usr/bin/knarr"
	defaultBinDir  = "/usr/local/bin"
)

// plan works out the role, the options and the service. It writes nothing.
func (i *installer) plan() (err error) {
	if err := i.chooseRole(); err != nil {
		return err
	}
	i.saved, err = options.Save(i.Role, i.arguments, i.earlier.Service.Env[installed.ConfigVariable])
	if err != nil {
		return err
	}
	if own := datadir.UserConfigFile(); i.rootless && i.saved.ConfigFile != own {
		return fmt.Errorf("a user's service reads %s: put the settings there, and leave out --config", own)
	}
	for _, warning := range i.saved.Warnings {
		fmt.Fprintln(i.Out, "warning:", warning)
	}
	i.Config = &i.saved.Config
	i.Service = i.earlier.Service
	i.Service.Role, i.Service.Env = i.Role.String(), i.serviceEnvironment()
	if i.rootless {
		i.unit = service.User{Spec: i.Service}
		return nil
	}
	i.noteExistingPaths()
	i.Service.Init, err = service.DetectInit()
	if err != nil {
		return err
	}
	return i.placeService()
}

func (i *installer) chooseRole() error {
	role := i.earlier.Service.Role
	if cmp.Or(os.Getenv("KNARR_URL"), os.Getenv("K3S_URL")) != "" {
		role = options.Agent.String()
	}
	if len(i.arguments) > 0 && !strings.HasPrefix(i.arguments[0], "-") {
		role, i.arguments = i.arguments[0], i.arguments[1:]
	}
	if role == "" {
		// Servers and agents may share one config file, so its other keys do not tell the role.
		if at := options.ServerInFile(i.arguments); at != "" {
			return fmt.Errorf("%s names a server to join, so say as what: "+
				"`knarr install agent` adds a node, and `knarr install server` "+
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
		cure := "knarr uninstall --purge, which deletes its data"
		if i.rootless {
			cure = "knarr uninstall"
		}
		return fmt.Errorf("this host is set up as %s %s: to change that, first run %s", article(was), was, cure)
	}
	return nil
}

// serviceEnvironment keeps the earlier variables, except those that are set now, if only to nothing.
func (i *installer) serviceEnvironment() map[string]string {
	env := map[string]string{}
	maps.Copy(env, i.earlier.Service.Env)
	for _, variable := range os.Environ() {
		if name, value, _ := strings.Cut(variable, "="); isForService(name) {
			env[name] = value
		}
	}
	delete(env, installed.ConfigVariable)
	if !i.rootless && i.saved.ConfigFile != config.DefaultConfigFile {
		env[installed.ConfigVariable] = i.saved.ConfigFile
	}
	maps.DeleteFunc(env, func(_, value string) bool { return value == "" })
	return env
}

// noteExistingPaths records what was there before knarr, which an uninstall leaves.
func (i *installer) noteExistingPaths() {
	node := &i.Config.Node
	if i.earlier.Service.Name == "" {
		i.Found = installed.Survey(node)
	} else if i.earlier.DataDir != node.DataDir {
		elsewhere := func(path string) bool { return !strings.HasPrefix(path, node.DataDir) }
		i.Found = append(i.Found, slices.DeleteFunc(installed.Survey(node), elsewhere)...)
	}
}

// placeService names the host's service and its files. What is not given anew stays as it was.
func (i *installer) placeService() error {
	was, spec := i.earlier.Service, &i.Service
	spec.Name, spec.Binary = i.serviceName(), i.binaryPath()
	spec.UnitDir = cmp.Or(i.unitDir, was.UnitDir, "/etc/systemd/system")
	spec.UnitType = cmp.Or(i.unitType, was.UnitType, "notify")
	if i.earlier.HasService() && (spec.Name != was.Name || spec.Binary != was.Binary || spec.UnitDir != was.UnitDir) {
		return fmt.Errorf("knarr is installed as the service %s, from %s: "+
			"to rename or move it, first run knarr uninstall, which keeps its data", was.Name, was.Binary)
	}
	i.unit, i.toolDir = spec.Manager(), filepath.Dir(spec.Binary)
	if spec.Binary == packagedBinary {
		i.toolDir = defaultBinDir
	}
	return nil
}

func (i *installer) serviceName() string {
	switch {
	case i.name != "":
		return "knarr-" + i.name
	case i.earlier.Service.Name != "":
		return i.earlier.Service.Name
	case i.Role == options.Agent:
		return "knarr-agent"
	}
	return "knarr"
}

func (i *installer) binaryPath() string {
	running, _ := os.Executable()
	switch {
	case i.binDir != "":
		return filepath.Join(i.binDir, "knarr")
	case i.earlier.HasService():
		return i.earlier.Service.Binary
	case running == packagedBinary:
		return packagedBinary
	case !i.readOnly && unix.Access(defaultBinDir, unix.W_OK) != nil && unix.Access("/opt/bin", unix.W_OK) == nil:
		return "/opt/bin/knarr"
	}
	return defaultBinDir + "/knarr"
}
