// Package metrics adds knarr's own figures to those that a process's upstream daemon
// serves. They are gathered when asked for, and so cost nothing otherwise.
package metrics

import (
	"context"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/component-base/metrics/legacyregistry"
)

// scrapeTimeout is well within Prometheus's own.
const scrapeTimeout = 3 * time.Second

// sample reports one value, with as many labels as its family has.
type sample func(value float64, labels ...string)

// family leaves out what it cannot find out, since an error would fail the whole scrape.
type family struct {
	description *prometheus.Desc
	kind        prometheus.ValueType
	gather      func(context.Context, sample)
}

func (f family) Describe(out chan<- *prometheus.Desc) { out <- f.description }

func (f family) Collect(out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), scrapeTimeout)
	defer cancel()
	f.gather(ctx, func(value float64, labels ...string) {
		if metric, err := prometheus.NewConstMetric(f.description, f.kind, value, labels...); err == nil {
			out <- metric
		}
	})
}

// register takes a name that ends in _total for a counter.
func register(name, help string, labels []string, gather func(context.Context, sample)) {
	kind := prometheus.GaugeValue
	if strings.HasSuffix(name, "_total") {
		kind = prometheus.CounterValue
	}
	legacyregistry.RawMustRegister(family{prometheus.NewDesc("knarr_"+name, help, labels, nil), kind, gather})
}

func oneIf(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}
