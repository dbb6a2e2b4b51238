// Command knarr is a Kubernetes distribution in one binary.
package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"

	"github.com/urfave/cli/v2"

	"knarr/cmd/addon"
	"knarr/cmd/agent"
	"knarr/cmd/certificate"
	"knarr/cmd/check"
	"knarr/cmd/child"
	"knarr/cmd/command"
	"knarr/cmd/completion"
	"knarr/cmd/config"
	"knarr/cmd/crictl"
	"knarr/cmd/ctr"
	"knarr/cmd/doctor"
	"knarr/cmd/images"
	"knarr/cmd/install"
	"knarr/cmd/kubeconfig"
	"knarr/cmd/kubectl"
	"knarr/cmd/licenses"
	"knarr/cmd/secretsencrypt"
	"knarr/cmd/server"
	"knarr/cmd/snapshot"
	"knarr/cmd/status"
	"knarr/cmd/stop"
	"knarr/cmd/token"
	"knarr/cmd/upgrade"
	"knarr/internal/daemon/rootless"
	"knarr/internal/host"
	"knarr/internal/release/version"
)

func main() {
	if err := run(os.Args); err != nil {
		if code, quiet := errors.AsType[command.ExitCode](err); quiet {
			os.Exit(int(code))
		}
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

// tool is a bundled program with a command line of its own.
type tool struct {
	name, usage string
	run         func(arguments []string) error
}

func tools() []tool {
	return []tool{
		{"kubectl", "Manage the cluster", kubectl.Run},
		{"crictl", "Inspect this node's pods and images", crictl.Run},
		{"ctr", "Talk to this node's containerd", ctr.Run},
	}
}

func run(arguments []string) error {
	if name := filepath.Base(arguments[0]); slices.ContainsFunc(tools(), func(t tool) bool { return t.name == name }) {
		arguments = slices.Concat([]string{"knarr", name}, arguments[1:])
	}
	// These work on a running knarr's private files, which a rootless one has in its namespaces.
	if len(arguments) > 1 && slices.Contains([]string{"status", "snapshot", "etcd-snapshot", "token", "kubeconfig", "certificate", "secrets-encrypt", "addon", "check", "crictl", "ctr"}, arguments[1]) {
		if err := rootless.Visit(arguments[1:]); err != nil {
			return err
		}
	}
	for _, tool := range tools() {
		if len(arguments) > 1 && arguments[1] == tool.name {
			return tool.run(arguments[2:])
		}
	}
	// Pods of any user read what the daemons make, and each secret has a mode of its own.
	// The tools above keep the user's umask, since what they write is the user's.
	syscall.Umask(0o022)
	if len(arguments) > 1 && slices.Contains([]string{"server", "agent", "install", "snapshot", "etcd-snapshot", "token"}, arguments[1]) {
		arguments = host.HideArgumentsFrom(2)
	}
	knarr := app()
	return knarr.Run(command.FlagsFirst(knarr.Commands, arguments))
}

func app() *cli.App {
	var bundled []*cli.Command
	for _, tool := range tools() {
		bundled = append(bundled, &cli.Command{
			Name: tool.name, Usage: tool.usage, SkipFlagParsing: true,
			Action: func(c *cli.Context) error { return tool.run(c.Args().Slice()) },
		})
	}
	knarr := &cli.App{
		Name:  "knarr",
		Usage: "Kubernetes in one binary",
		// Printed as "knarr version ...", in k3s's two lines.
		Version:         fmt.Sprintf("%s (%.8s)\ngo version %s", version.Number(), version.Commit(), runtime.Version()),
		HideHelpCommand: true,
		// Errors return to main, the one place that exits.
		ExitErrHandler: func(*cli.Context, error) {},
		Action: func(c *cli.Context) error {
			if c.Args().Present() && c.Args().First() != "help" {
				return fmt.Errorf("there is no command %q: `knarr --help` lists them", c.Args().First())
			}
			return cli.ShowAppHelp(c)
		},
	}
	for topic, commands := range map[string][]*cli.Command{
		"Run":     {server.Command(), agent.Command(), child.Command(), stop.PodsCommand(), stop.KillAllCommand()},
		"Set up":  {install.Command(), upgrade.Command(), stop.UninstallCommand(), config.Command(), completion.Command(), licenses.Command()},
		"Manage":  {status.Command(), doctor.Command(), addon.Command(), check.Command(), images.Command(), kubeconfig.Command()},
		"Protect": {snapshot.Command(), token.Command(), certificate.Command(), secretsencrypt.Command()},
		"Tools":   bundled,
	} {
		for _, member := range commands {
			member.Category = topic
		}
		knarr.Commands = append(knarr.Commands, commands...)
	}
	return knarr
}
