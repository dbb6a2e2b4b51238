package metrics

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	dto "github.com/prometheus/client_model/go"
	"k8s.io/component-base/metrics/legacyregistry"
)

// datastorePort is where embedded etcd serves its metrics.
const datastorePort = 2381

// ServeDatastore stands in for etcd's metrics port on a server that has another
// datastore, until ctx ends. It asks for no credentials, so it shows nothing else.
func ServeDatastore(ctx context.Context, address netip.Addr) error {
	gather := prometheus.GathererFunc(func() ([]*dto.MetricFamily, error) {
		families, err := legacyregistry.DefaultGatherer.Gather()
		return slices.DeleteFunc(families, func(family *dto.MetricFamily) bool {
			return !isAboutDatastore(family.GetName())
		}), err
	})
	routes := http.NewServeMux()
	routes.Handle("GET /metrics", promhttp.HandlerFor(gather, promhttp.HandlerOpts{MaxRequestsInFlight: 4}))
	server := &http.Server{
		Addr: netip.AddrPortFrom(address, datastorePort).String(), Handler: routes,
		ReadTimeout: time.Minute, WriteTimeout: time.Minute,
	}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.ListenAndServe(); !errors.Is(err, http.ErrServerClosed) {
		return fmt.Errorf("--etcd-expose-metrics: %w", err)
	}
	return nil
}

func isAboutDatastore(name string) bool {
	return slices.ContainsFunc([]string{"etcd_", "apiserver_storage_", "knarr_datastore_"}, func(prefix string) bool {
		return strings.HasPrefix(name, prefix)
	})
}
