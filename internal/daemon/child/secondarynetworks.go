package child

import (
	"errors"

	"knarr/internal/base/kubeclient"
	"knarr/internal/base/logging"
	"knarr/internal/node/network/secondary"
)

func (p *process) startSecondaryNetworks(components *group) error {
	const name = "secondary-networks"
	wanted := p.Node.Features.SecondaryNetworks
	if !wanted && !secondary.IsSetUp() {
		return nil
	}
	controller, controllerErr := kubeclient.New(p.Node.AgentConfig.KubeConfigK3sController)
	kubelet, kubeletErr := kubeclient.New(p.Node.AgentConfig.KubeConfigKubelet)
	if err := errors.Join(controllerErr, kubeletErr); err != nil {
		return err
	}
	log, api := logging.For(p.log, name), secondary.API{Controller: controller, Kubelet: kubelet}
	if !wanted {
		secondary.SwitchOff(components.ctx, log, &p.Node, api)
		return nil
	}
	attacher, err := secondary.Listen(log, &p.Node, api)
	if err == nil {
		components.start(name, attacher.Run)
	}
	return err
}
