package installed

import (
	"context"
	"errors"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"knarr/internal/base/kubeclient"
	"knarr/internal/controlplane/servers"
	"knarr/internal/node/enroll"
	"knarr/internal/options"
	"knarr/internal/protocol/join"
	"knarr/internal/store/datastore"
	knarrv1 "knarr/pkg/apis/knarr/v1"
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

// ClusterUpgrade returns nil if there is none. It lists metadata first, which leaves a kind without objects dormant.
func (api API) ClusterUpgrade(ctx context.Context) (*knarrv1.ClusterUpgrade, error) {
	names, err := metadata.NewForConfig(api.Config)
	if err != nil {
		return nil, err
	}
	resource := knarrv1.GroupVersion().WithResource(knarrv1.ClusterUpgradeResource)
	if all, err := names.Resource(resource).List(ctx, metav1.ListOptions{}); err != nil || len(all.Items) == 0 {
		return nil, kubeclient.IgnoreNotFound(err)
	}
	client, err := knarrv1.NewClient(api.Config)
	if err != nil {
		return nil, err
	}
	upgrade, err := client.ClusterUpgrades.Get(ctx, knarrv1.ClusterUpgradeName, metav1.GetOptions{})
	if err != nil {
		return nil, kubeclient.IgnoreNotFound(err)
	}
	return upgrade, nil
}

// Servers lists the cluster's servers. With SQLite that is this one alone, and the API is not asked.
func (h Host) Servers(ctx context.Context) ([]servers.Server, error) {
	if datastore.KindOf(&h.InUse().Control) == datastore.SQLite {
		return []servers.Server{{Name: h.State.NodeName, Version: h.State.Version}}, nil
	}
	api, err := h.Connect(ctx)
	if err != nil {
		return nil, err
	}
	return servers.List(ctx, api)
}
