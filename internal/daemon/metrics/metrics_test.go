package metrics

import (
	"context"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
)

func TestAFaultySampleDoesNotFailTheScrape(t *testing.T) {
	registry := prometheus.NewRegistry()
	description := prometheus.NewDesc("files", "", []string{"file"}, nil)
	registry.MustRegister(family{description, prometheus.GaugeValue, func(_ context.Context, report sample) {
		report(1, "not UTF-8: \xff")
		report(2, "good")
	}})
	got, err := registry.Gather()
	if err != nil || len(got) != 1 || len(got[0].GetMetric()) != 1 || got[0].GetMetric()[0].GetGauge().GetValue() != 2 {
		t.Errorf("got %v, %v", got, err)
	}
}
