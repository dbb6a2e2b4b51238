package adapt

import (
	"context"
	"slices"
	"strings"

	"knarr/internal/addon/live"
	"knarr/internal/base/args"
	k3sv1 "knarr/pkg/apis/k3s/v1"
	"knarr/pkg/daemons/config"
)

// NoProxyPlaceholder stands for NoProxy in an annotation of the kind's CRD.
const NoProxyPlaceholder = "%{NO_PROXY}%"

// NoProxy lists what a pod reaches without a proxy.
func NoProxy(control *config.Control) []string {
	return slices.Concat([]string{"localhost", "127.0.0.1", "::1", ".svc", "." + control.ClusterDomain},
		args.Strings(control.ClusterIPRanges), args.Strings(control.ServiceIPRanges),
		// Some programs know no CIDRs.
		[]string{control.APIServiceIP().String()})
}

// LoadNoProxy returns the servers' NoProxy, for a program that lacks their configuration.
func LoadNoProxy(ctx context.Context, cluster *live.Cluster) ([]string, error) {
	_, crd, err := cluster.Find(ctx, k3sv1.ObjectReference{
		APIVersion: "apiextensions.k8s.io/v1", Kind: "CustomResourceDefinition", Name: Resource().GroupResource().String(),
	})
	if crd == nil {
		return nil, err
	}
	return strings.Split(crd.GetAnnotations()["knarr.io/no-proxy"], ","), nil
}
