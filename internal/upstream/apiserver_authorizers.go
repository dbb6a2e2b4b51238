package upstream

import (
	"fmt"
	"slices"

	"k8s.io/apiserver/pkg/apis/apiserver"
	"k8s.io/apiserver/pkg/apis/apiserver/load"
)

// checkAuthorizers refuses an authorization-config file that drops what nodes and controllers get their rights from.
func checkAuthorizers(file string) error {
	if file == "" {
		return nil
	}
	config, err := load.LoadFromFile(file)
	if err != nil {
		return fmt.Errorf("authorization-config %s: %w", file, err)
	}
	for _, needed := range []apiserver.AuthorizerType{"Node", "RBAC"} {
		isNeeded := func(a apiserver.AuthorizerConfiguration) bool { return a.Type == needed }
		if !slices.ContainsFunc(config.Authorizers, isNeeded) {
			return fmt.Errorf("%s must list an authorizer of type %s, which the cluster's own components need",
				file, needed)
		}
	}
	return nil
}
