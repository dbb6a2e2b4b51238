package upstream

import (
	"context"
	"errors"

	generic "k8s.io/apiserver/pkg/server"
	rbac "k8s.io/kubernetes/pkg/registry/rbac/rest"
	scheduling "k8s.io/kubernetes/pkg/registry/scheduling/rest"
)

// bootstrapEarly starts upstream's hooks that make the built-in roles and priority
// classes. Each sleeps for a second before its first try, and that second now passes while
// the server is built. attach adds the hooks to that server, so that its readiness waits for them.
func bootstrapEarly(
	ctx context.Context, config *generic.Config,
) (attach func(*generic.GenericAPIServer) error, err error) {
	hooks := map[string]generic.PostStartHookFunc{}
	providers := []generic.PostStartHookProvider{rbac.RESTStorageProvider{}, scheduling.RESTStorageProvider{}}
	for _, provider := range providers {
		name, hook, err := provider.PostStartHook()
		if err != nil {
			return nil, err
		}
		if config.DisabledPostStartHooks.Has(name) {
			continue
		}
		config.DisabledPostStartHooks.Insert(name)
		early := make(chan error, 1)
		go func() {
			early <- hook(generic.PostStartHookContext{Context: ctx, LoopbackClientConfig: config.LoopbackClientConfig})
		}()
		hooks[name] = func(started generic.PostStartHookContext) error {
			// On a slow host, the early run gives up before the server listens.
			if <-early == nil {
				return nil
			}
			return hook(started)
		}
	}
	return func(server *generic.GenericAPIServer) (err error) {
		for name, hook := range hooks {
			config.DisabledPostStartHooks.Delete(name)
			err = errors.Join(err, server.AddPostStartHook(name, hook))
		}
		return err
	}, nil
}
