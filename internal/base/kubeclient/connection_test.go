package kubeclient

import (
	"net/http"
	"testing"

	"k8s.io/client-go/rest"
)

func TestShareConnectionNeverLeadsToAProxy(t *testing.T) {
	t.Setenv("HTTPS_PROXY", "http://proxy.example:3128")
	t.Setenv("NO_PROXY", "192.0.2.1")
	for host, shared := range map[string]bool{
		"https://127.0.0.1:6443": true, "https://192.0.2.1:6443": true, "https://192.0.2.2:6443": false,
	} {
		config := &rest.Config{Host: host, Proxy: http.ProxyURL(nil)}
		ShareConnection(config)
		if (config.Proxy == nil) != shared {
			t.Errorf("the connection to %s is shared: %v, want %v", host, !shared, shared)
		}
	}
}
