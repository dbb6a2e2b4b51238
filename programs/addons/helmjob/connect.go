package helmjob

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"os"
	"path/filepath"

	"helm.sh/helm/v4/pkg/action"
	"helm.sh/helm/v4/pkg/kube"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/client-go/rest"
)

// maxHistory is the helm command's default.
const maxHistory = 10

// connect configures Helm with the pod's service account.
func connect(r *request, log *slog.Logger) (*job, error) {
	// The helm command's name, so that the two never conflict over a field.
	kube.ManagedFieldsManager = "helm"
	flags := genericclioptions.NewConfigFlags(true)
	flags.Namespace = &r.namespace
	flags.CacheDir = new(filepath.Join(os.TempDir(), "discovery"))
	flags.WrapConfigFn = func(config *rest.Config) *rest.Config {
		config.Proxy = r.proxy
		config.QPS = -1
		return config
	}
	helm := action.NewConfiguration()
	if err := helm.Init(flags, r.namespace, r.driver); err != nil {
		return nil, err
	}
	helm.Releases.MaxHistory = maxHistory
	client, ok := helm.KubeClient.(*kube.Client)
	if !ok {
		return nil, fmt.Errorf("the Helm SDK has an unknown client, %T", helm.KubeClient)
	}
	safe := &safeClient{Client: client, request: r, log: log}
	helm.KubeClient = safe
	return &job{request: r, helm: helm, client: safe, log: log}, nil
}

// proxy follows the environment, except that the API is always reached directly.
func (r *request) proxy(request *http.Request) (*url.URL, error) {
	if request.URL.Host == r.api {
		return nil, nil
	}
	return http.ProxyFromEnvironment(request)
}
