package upstream

import (
	"net/http"

	generic "k8s.io/apiserver/pkg/server"
)

// filterAuthorized puts a filter behind upstream's own, where it sees only authorized requests, and is audited.
func filterAuthorized(config *generic.Config, filter func(http.Handler) http.Handler) {
	build := config.BuildHandlerChainFunc
	config.BuildHandlerChainFunc = func(api http.Handler, c *generic.Config) http.Handler { return build(filter(api), c) }
}
