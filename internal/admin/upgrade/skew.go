package upgrade

import (
	"bytes"
	"context"
	"fmt"
	"os/exec"
	"regexp"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"knarr/internal/options"
	"knarr/internal/release/version"
)

// maxKubeletLag is how many minor versions Kubernetes lets a node be behind.
const maxKubeletLag = 3

// VersionOf runs a binary to ask it.
func VersionOf(ctx context.Context, binary string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	output, err := exec.CommandContext(ctx, binary, "--version").CombinedOutput()
	found := regexp.MustCompile(`^knarr version (v\d+\.\d+\.\d+\S*)`).FindSubmatch(output)
	if err != nil {
		return "", fmt.Errorf("the new binary does not run on this host (%w): check its architecture", err)
	} else if found == nil {
		return "", fmt.Errorf("the new binary is not knarr: it says %.80q", bytes.TrimSpace(output))
	}
	return string(found[1]), nil
}

// Current is the version that runs, or that last did.
func (s Installation) Current() string {
	if s.State.Running {
		return s.State.Version
	}
	return s.Version
}

// CheckSkew holds a new version to Kubernetes's rules.
func (s Installation) CheckSkew(ctx context.Context, to string) error {
	from := s.Current()
	switch step := version.MinorsBetween(from, to); {
	case step == 0:
		return nil
	case step < 0 && s.Role == options.Agent:
		// A node holds nothing that an older version could not read.
		return nil
	case step < 0:
		return fmt.Errorf("%s is an older minor version than %s: to undo an upgrade, use knarr upgrade --rollback",
			to, from)
	case step > 1 && s.Role == options.Server:
		return fmt.Errorf("a server cannot go from %s to %s: install each minor version in turn", from, to)
	}
	api, err := s.Connect(ctx)
	switch {
	case err != nil && s.Role == options.Agent:
		return fmt.Errorf("cannot ask the server for its version, which must not be older than %s: %w", to, err)
	case err != nil:
		fmt.Fprintln(s.Out, "warning: the API does not answer, so the nodes' versions are not checked")
		return nil
	case s.Role == options.Agent && version.MinorsBetween(api.Version.GitVersion, to) > 0:
		return fmt.Errorf("the server runs %s, and no node may be newer: upgrade the servers to %s first",
			api.Version.GitVersion, to)
	case s.Role == options.Agent:
		return nil
	}
	nodes, err := api.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for _, node := range nodes.Items {
		if kubelet := node.Status.NodeInfo.KubeletVersion; version.MinorsBetween(kubelet, to) > maxKubeletLag {
			return fmt.Errorf("the node %s runs %s, more than %d minor versions before %s: upgrade or delete it first",
				node.Name, kubelet, maxKubeletLag, to)
		}
	}
	return nil
}

// CheckConfig has a binary read this host's configuration.
func (s Installation) CheckConfig(ctx context.Context, binary, itsVersion string) error {
	return s.runConfigCommand(ctx, binary, itsVersion, "check")
}

// checkConfigLoads asks only what a restart needs. `config check` would also refuse
// the likely mistakes that a host which has run before is merely warned of.
func (s Installation) checkConfigLoads(ctx context.Context, binary, itsVersion string) error {
	return s.runConfigCommand(ctx, binary, itsVersion, "show")
}

func (s Installation) runConfigCommand(ctx context.Context, binary, itsVersion, subcommand string) error {
	check := exec.CommandContext(ctx, binary, "config", subcommand, fmt.Sprint("--agent=", s.Role == options.Agent))
	check.Env = []string{}
	for name, value := range s.Service.Env {
		check.Env = append(check.Env, name+"="+value)
	}
	if output, err := check.CombinedOutput(); err != nil {
		return fmt.Errorf("%s does not accept this host's configuration, so nothing was changed:\n%s", itsVersion, output)
	}
	return nil
}
