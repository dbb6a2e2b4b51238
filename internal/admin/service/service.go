// Package service runs knarr under systemd, OpenRC or, when it is rootless, the user's own systemd.
package service

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"
)

// The init systems.
const (
	Systemd = "systemd"
	OpenRC  = "openrc"
)

// Spec describes a service.
type Spec struct {
	Init   string `json:"init"`
	Name   string `json:"name"`
	Role   string `json:"role"`
	Binary string `json:"binary"`
	// UnitDir and UnitType apply to systemd.
	UnitDir  string            `json:"unitDir,omitempty"`
	UnitType string            `json:"unitType,omitempty"`
	Env      map[string]string `json:"env,omitempty"`
}

// File is one of the files that make up a service.
type File struct {
	Path    string
	Content string
	Mode    fs.FileMode
}

// Unit is a service as far as setting it up goes.
type Unit interface {
	Files() []File
	// Reload makes changes of the files known.
	Reload(ctx context.Context) error
	Enable(ctx context.Context) error
	// Disable also stops what the service has besides its process.
	Disable(ctx context.Context) error
}

// Manager controls a service of the whole host.
type Manager interface {
	Unit
	// Start does not wait for knarr to be ready.
	Start(ctx context.Context) error
	Stop(ctx context.Context) error
	// Crashed reports whether the process has ended by itself.
	Crashed(ctx context.Context) bool
	// Log returns at most the last 5000 lines since a time.
	Log(ctx context.Context, since time.Time) []string
	// StartCommand, RestartCommand and LogCommand are for the user to type.
	StartCommand() string
	RestartCommand() string
	LogCommand() string
}

const maxLogLines = 5000

// Manager returns the manager for the spec's init system.
func (s Spec) Manager() Manager {
	if s.Init == OpenRC {
		return openRC{s}
	}
	return systemd{s}
}

// DetectInit also finds a systemd that is not running, as in an image being built.
func DetectInit() (string, error) {
	_, notBooted := os.Stat("/run/systemd/system")
	_, noOpenRC := os.Stat(openRCRun)
	_, noSystemctl := exec.LookPath("systemctl")
	switch {
	case notBooted != nil && noOpenRC == nil:
		return OpenRC, nil
	case noSystemctl == nil:
		return Systemd, nil
	}
	return "", errors.New("this host has neither systemd nor OpenRC: " +
		"run `knarr server` or `knarr agent` under a supervisor of your own")
}

// envFile is read alike by systemd and by a shell.
func (s Spec) envFile(path string) File {
	escaper := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "$", `\$`, "`", "\\`")
	content := "# Written by knarr install.\n"
	for _, name := range slices.Sorted(maps.Keys(s.Env)) {
		content += name + `="` + escaper.Replace(s.Env[name]) + "\"\n"
	}
	return File{path, content, 0o600}
}

func run(ctx context.Context, program string, arguments ...string) (string, error) {
	cmd := exec.CommandContext(ctx, program, arguments...)
	// Ctrl-C must not cut a step short that its caller means to finish.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	// A daemon that is started may keep the pipe open.
	cmd.WaitDelay = time.Second
	output, err := cmd.CombinedOutput()
	if err != nil && !errors.Is(err, exec.ErrWaitDelay) {
		return "", fmt.Errorf("%s %s: %w: %.1000s", program, strings.Join(arguments, " "), err, bytes.TrimSpace(output))
	}
	return string(output), nil
}

func do(ctx context.Context, program string, arguments ...string) error {
	_, err := run(ctx, program, arguments...)
	return err
}

func lines(text string) []string {
	return strings.FieldsFunc(text, func(char rune) bool { return char == '\n' })
}
