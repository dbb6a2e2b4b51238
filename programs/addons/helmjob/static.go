package helmjob

import (
	"net/http"
	"net/url"
	"strings"

	"k8s.io/client-go/rest"

	"knarr/internal/protocol/join"
)

// isStatic reports whether an address is that of a file on this cluster's server.
func (r *request) isStatic(address *url.URL) bool {
	return address.Scheme == "https" && address.Host == r.api && strings.HasPrefix(address.Path, join.StaticPath)
}

// clusterClient sends the pod's token, since from behind NAT the server cannot know a
// pod by its address. It trusts only the cluster's CA, whatever the HelmChart says.
func (r *request) clusterClient() (*http.Client, error) {
	config, err := rest.InClusterConfig()
	if err != nil {
		return nil, err
	}
	config.Proxy, config.Timeout, config.DisableCompression = r.proxy, r.timeout, true
	client, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	// The token would follow a redirect.
	client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return client, nil
}
