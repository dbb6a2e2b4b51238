package installed

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"knarr/internal/base/kubeclient"
	"knarr/internal/node/enroll"
	"knarr/internal/options"
	"knarr/internal/protocol/join"
)

// API is a server that has answered.
type API struct {
	kubernetes.Interface
	Config  *rest.Config
	Version *version.Info
}

// Connect reaches the API as the administrator or, on an agent, as the node.
func (h Host) Connect(ctx context.Context) (API, error) {
	if h.Role == options.Server {
		return connect(ctx, h.Config.Control.Runtime.KubeConfigAdmin, "")
	}
	// The agent's own balancer is not there while it is stopped.
	first := errors.New("no server is configured")
	for i, server := range enroll.Servers(&h.Config.Node) {
		api, err := connect(ctx, h.Config.Node.AgentConfig.KubeConfigK3sController, server)
		if err == nil {
			return api, nil
		} else if i == 0 {
			first = err
		}
	}
	return API{}, first
}

func connect(ctx context.Context, kubeconfig, server string) (api API, err error) {
	api.Config, err = kubeclient.Config(kubeconfig)
	if err != nil {
		return api, err
	}
	api.Config.Timeout = 5 * time.Second
	if server != "" {
		api.Config.Host, api.Config.ServerName = "https://"+server, join.APIName
	}
	client, err := kubernetes.NewForConfig(api.Config)
	if err != nil {
		return api, err
	}
	api.Interface = client
	api.Version, err = client.ServerVersionWithContext(ctx)
	return api, err
}
