package launch

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"

	"knarr/internal/base/atomicfile"
	"knarr/internal/host"
	"knarr/internal/node/daemonargs"
	"knarr/pkg/daemons/config"
)

// examineHost checks that the host can run a node.
func (l *launcher) examineHost() (err error) {
	node, agent := &l.spec.Node, &l.spec.Node.AgentConfig
	l.spec.Traits, err = host.Detect()
	if err != nil {
		return err
	}
	if daemonargs.ProtectsKernel(agent) {
		err = host.CheckKernelDefaults()
	}
	return errors.Join(err, l.findCredentialProviders(), checkDocker(node))
}

func (l *launcher) adaptToHost() error {
	warnings, notes := l.spec.Traits.Adaptations()
	for _, warning := range warnings {
		l.log.Warn(warning)
	}
	for _, note := range notes {
		l.log.Info(note)
	}
	return host.VacateCgroupRoot(l.spec.Traits)
}

// findCredentialProviders accepts that there are none, unless the user has named them.
func (l *launcher) findCredentialProviders() error {
	var usual config.Node
	usual.SetDefaults()
	agent := l.spec.Node.AgentConfig
	_, configErr := os.Stat(agent.ImageCredProvConfig)
	_, dirErr := os.Stat(agent.ImageCredProvBinDir)
	named := agent.ImageCredProvConfig != usual.AgentConfig.ImageCredProvConfig ||
		agent.ImageCredProvBinDir != usual.AgentConfig.ImageCredProvBinDir
	if err := cmp.Or(configErr, dirErr); err != nil && (named || configErr == nil) {
		return fmt.Errorf("image credential providers need both their configuration and their directory: %w", err)
	}
	l.spec.Traits.CredentialProviders = configErr == nil
	return nil
}

// checkDocker accepts an installed cri-dockerd that has no socket yet, as it may be starting.
func checkDocker(node *config.Node) error {
	_, absent := exec.LookPath("cri-dockerd")
	if !node.Docker || absent == nil || atomicfile.Exists(node.AgentConfig.RuntimeSocket) {
		return nil
	}
	return fmt.Errorf("--docker needs cri-dockerd at %s: "+
		"install it from github.com/Mirantis/cri-dockerd, and run systemctl enable --now cri-docker.socket",
		node.AgentConfig.RuntimeSocket)
}
