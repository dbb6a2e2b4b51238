// Package kubeclient builds the API clients of knarr's own components.
package kubeclient

import (
	"net/http"
	"net/url"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// Config loads a kubeconfig for a client inside the cluster.
func Config(kubeconfig string) (*rest.Config, error) {
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return nil, err
	}
	config.UserAgent = "knarr"
	config.Proxy = func(*http.Request) (*url.URL, error) { return nil, nil }
	// The apiserver's own fairness limits apply instead.
	config.QPS = -1
	config.WarningHandler = rest.NoWarnings{}
	return config, nil
}

// New returns a typed client.
func New(kubeconfig string) (kubernetes.Interface, error) {
	config, err := Config(kubeconfig)
	if err != nil {
		return nil, err
	}
	return kubernetes.NewForConfig(config)
}
