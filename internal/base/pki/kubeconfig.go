package pki

import (
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"knarr/internal/base/atomicfile"
)

// Kubeconfig describes a client of the API.
type Kubeconfig struct {
	Server string
	CAFile string
	Client Pair
}

// Write saves a kubeconfig that refers to the credentials by path, so that its
// user picks up a renewed certificate.
func (k Kubeconfig) Write(path string) error {
	content, err := clientcmd.Write(*k.config())
	if err != nil {
		return err
	}
	return atomicfile.Write(path, content, 0o600)
}

// Portable returns a kubeconfig that holds the credentials themselves.
func (k Kubeconfig) Portable() (*api.Config, error) {
	config := k.config()
	return config, api.FlattenConfig(config)
}

func (k Kubeconfig) config() *api.Config {
	const name = "default"
	return &api.Config{
		Clusters:       map[string]*api.Cluster{name: {Server: k.Server, CertificateAuthority: k.CAFile}},
		AuthInfos:      map[string]*api.AuthInfo{name: {ClientCertificate: k.Client.Cert, ClientKey: k.Client.Key}},
		Contexts:       map[string]*api.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	}
}
