//go:build bench

package bench

import (
	"bytes"
	"maps"
	"math"
	"slices"
	"testing"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"k8s.io/client-go/kubernetes"
)

// apiMetrics are running totals of the control plane.
type apiMetrics struct {
	// collecting and running are CPU seconds.
	collecting, running float64
	// calls counts each kind of mutating call that took at most so many seconds.
	calls map[string]map[float64]uint64
}

// readMetrics takes latency from the histogram that upstream's objective is stated on.
func readMetrics(b *testing.B, client kubernetes.Interface) apiMetrics {
	text, err := client.Discovery().RESTClient().Get().AbsPath("/metrics").DoRaw(b.Context())
	must(b, err)
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(bytes.NewReader(text))
	must(b, err)
	seconds := func(class string) float64 {
		found := families["go_cpu_classes_"+class+"_cpu_seconds_total"].GetMetric()
		if len(found) == 0 {
			b.Fatalf("the apiserver has no metric of the CPU class %s", class)
		}
		return found[0].GetCounter().GetValue()
	}
	read := apiMetrics{seconds("gc_total"), seconds("total") - seconds("idle"), map[string]map[float64]uint64{}}
	for _, calls := range families["apiserver_request_sli_duration_seconds"].GetMetric() {
		labels := map[string]string{}
		for _, label := range calls.GetLabel() {
			labels[label.GetName()] = label.GetValue()
		}
		if !slices.Contains([]string{"POST", "PUT", "PATCH", "APPLY", "DELETE"}, labels["verb"]) {
			continue
		}
		kind := labels["verb"] + " " + labels["group"] + "/" + labels["resource"] + "/" + labels["subresource"]
		if read.calls[kind] == nil {
			read.calls[kind] = map[float64]uint64{}
		}
		for _, bucket := range calls.GetHistogram().GetBucket() {
			read.calls[kind][bucket.GetUpperBound()] += bucket.GetCumulativeCount()
		}
	}
	return read
}

// since subtracts earlier totals, in place.
func (m apiMetrics) since(earlier apiMetrics) apiMetrics {
	for kind, buckets := range m.calls {
		for bound := range buckets {
			buckets[bound] -= earlier.calls[kind][bound]
		}
	}
	return apiMetrics{m.collecting - earlier.collecting, m.running - earlier.running, m.calls}
}

func (m apiMetrics) slowestCalls() (slowest string, p99 float64) {
	for kind, buckets := range m.calls {
		bounds := slices.Sorted(maps.Keys(buckets))
		most := 0.99 * float64(buckets[math.Inf(1)])
		bound := bounds[slices.IndexFunc(bounds, func(bound float64) bool { return float64(buckets[bound]) >= most })]
		if bound > p99 {
			slowest, p99 = kind, bound
		}
	}
	return slowest, p99
}
