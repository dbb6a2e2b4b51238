package kubeclient

import (
	"net/url"

	"golang.org/x/net/http/httpproxy"
	"k8s.io/client-go/rest"
)

// ShareConnection lets all clients that are made from a Config use one connection. client-go gives each its own if
// there is a proxy function, so that function stays only where the environment would send them to a proxy.
func ShareConnection(config *rest.Config) {
	server, err := url.Parse(config.Host)
	if err != nil {
		return
	}
	if proxy, err := httpproxy.FromEnvironment().ProxyFunc()(server); proxy == nil && err == nil {
		config.Proxy = nil
	}
}
