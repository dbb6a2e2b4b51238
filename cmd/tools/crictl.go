package tools

import (
	"cmp"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"knarr/internal/host"
	"knarr/internal/host/runstate"
	"knarr/internal/node/runtime/cri"
	"knarr/internal/release/payload"
	"knarr/pkg/daemons/config"
)

const crictlConfigVariable = "CRI_CONFIG_FILE"

// runCrictl replaces this process with crictl, and so returns only on failure. crictl is a
// main package, which cannot be imported, so knarr carries it as a program and runs it from memory.
func runCrictl(args []string) error {
	compressed, err := payload.OpenCrictl()
	if err != nil {
		return err
	}
	defer compressed.Close()
	program, err := host.MemoryProgram("crictl", compressed)
	if err != nil {
		return err
	}
	defer program.Close()

	if os.Getenv(crictlConfigVariable) == "" {
		settings, path, err := openCrictlConfig()
		if err != nil {
			return err
		}
		defer settings.Close()
		if err := os.Setenv(crictlConfigVariable, path); err != nil {
			return err
		}
	}
	err = unix.Exec(host.FDPath(program), append([]string{"crictl"}, args...), os.Environ())
	return fmt.Errorf("run crictl: %w", err)
}

// openCrictlConfig finds crictl a configuration file, without which it warns even if
// the environment names the socket. The path is good while the file is open.
func openCrictlConfig() (*os.File, string, error) {
	node := config.Node{DataDir: cmp.Or(os.Getenv("KNARR_DATA_DIR"), os.Getenv("K3S_DATA_DIR"), runstate.Read().DataDir)}
	node.SetDefaults()
	if file, err := os.Open(cri.CrictlConfig(&node)); err == nil {
		return file, file.Name(), nil
	}
	// No node has run here, or this user may not read its files.
	settings := "runtime-endpoint: unix://" + node.Containerd.Address + "\n"
	file, err := host.MemoryFile("crictl.yaml", strings.NewReader(settings))
	if err != nil {
		return nil, "", err
	}
	return file, host.FDPath(file), nil
}
