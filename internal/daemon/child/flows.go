package child

import (
	"errors"
	"net/http"

	"knarr/internal/base/kubeclient"
	"knarr/internal/base/logging"
	"knarr/internal/controlplane/flowrelay"
	"knarr/internal/node/network/flows"
)

// startFlows must come after startPolicy, which gives it the denials.
func (p *process) startFlows(components *group) error {
	const name = "flows"
	log, agent := logging.For(p.log, name), &p.Node.AgentConfig
	if !p.Node.Features.Flows.Enabled {
		if err := flows.Remove(); err != nil {
			log.Warn(err.Error())
		}
		return nil
	}
	asController, controllerErr := kubeclient.New(agent.KubeConfigK3sController)
	asProxy, proxyErr := kubeclient.New(agent.KubeConfigKubeProxy)
	if err := errors.Join(controllerErr, proxyErr); err != nil {
		return err
	}
	monitor, err := flows.Start(components.ctx, log, flows.Config{
		Node: &p.Node, AsController: asController, AsProxy: asProxy, Denials: p.denials,
	})
	if err == nil {
		components.start(name, monitor.Run)
	}
	return err
}

// withFlows adds the nodes' reports to the filter that sees the API's authorized requests.
func (c *plane) withFlows(filter func(http.Handler) http.Handler) func(http.Handler) http.Handler {
	if !c.Control.Features.Flows.Enabled {
		return filter
	}
	relay := flowrelay.Relay{Nodes: c.shared.Core().V1().Nodes().Informer(), Dial: c.router.DialService}
	return func(api http.Handler) http.Handler { return relay.Wrap(filter(api)) }
}
