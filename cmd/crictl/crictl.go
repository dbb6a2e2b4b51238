// Package crictl is `knarr crictl`. Upstream's crictl is a main package, which
// cannot be imported, so knarr carries it as a program and runs it from memory.
package crictl

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"knarr/internal/payload"
	"knarr/pkg/daemons/config"
)

const configVariable = "CRI_CONFIG_FILE"

// Run replaces this process with crictl, and so returns only on failure. The
// arguments do not include the program's name.
func Run(args []string) error {
	compressed, err := payload.OpenCrictl()
	if err != nil {
		return err
	}
	defer compressed.Close()
	program, err := memoryFile("crictl", unix.MFD_CLOEXEC|unix.MFD_EXEC, compressed)
	if err != nil {
		return err
	}
	defer program.Close()

	if os.Getenv(configVariable) == "" {
		settings, path, err := openConfig()
		if err != nil {
			return err
		}
		defer settings.Close()
		if err := os.Setenv(configVariable, path); err != nil {
			return err
		}
	}
	err = unix.Exec(procPath(program), append([]string{"crictl"}, args...), os.Environ())
	return fmt.Errorf("run crictl: %w", err)
}

// openConfig finds crictl a configuration file, without which it warns even if
// the environment names the socket. The path is good while the file is open.
func openConfig() (*os.File, string, error) {
	node := config.Node{DataDir: cmp.Or(os.Getenv("KNARR_DATA_DIR"), os.Getenv("K3S_DATA_DIR"))}
	node.SetDefaults()
	if file, err := os.Open(filepath.Join(node.AgentDir(), "etc", "crictl.yaml")); err == nil {
		return file, file.Name(), nil
	}
	// No node has run here, or this user may not read its files.
	settings := "runtime-endpoint: unix://" + node.Containerd.Address + "\n"
	file, err := memoryFile("crictl.yaml", unix.MFD_NOEXEC_SEAL, strings.NewReader(settings))
	if err != nil {
		return nil, "", err
	}
	return file, procPath(file), nil
}

// memoryFile seals the file, so that `crictl config --set` fails rather than
// saving to a file that is about to vanish.
func memoryFile(name string, flags int, content io.Reader) (*os.File, error) {
	flags |= unix.MFD_ALLOW_SEALING
	fd, err := unix.MemfdCreate(name, flags)
	if errors.Is(err, unix.EINVAL) {
		// Linux before 6.3 knows neither flag, and lets any such file run.
		fd, err = unix.MemfdCreate(name, flags&^(unix.MFD_EXEC|unix.MFD_NOEXEC_SEAL))
	}
	if errors.Is(err, unix.EACCES) {
		return nil, fmt.Errorf("the sysctl vm.memfd_noexec forbids running %s from memory; use `knarr ctr` instead: %w", name, err)
	}
	if err != nil {
		return nil, fmt.Errorf("load %s into memory: %w", name, err)
	}
	file := os.NewFile(uintptr(fd), name)
	if _, err = io.Copy(file, content); err == nil {
		_, err = unix.FcntlInt(file.Fd(), unix.F_ADD_SEALS, unix.F_SEAL_WRITE|unix.F_SEAL_SHRINK|unix.F_SEAL_GROW)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("load %s into memory: %w", name, err), file.Close())
	}
	return file, nil
}

func procPath(file *os.File) string { return fmt.Sprintf("/proc/self/fd/%d", file.Fd()) }
