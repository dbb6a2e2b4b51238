package upstream

import (
	"k8s.io/apiserver/pkg/util/feature"
	metrics "k8s.io/component-base/metrics/features"
	_ "k8s.io/kubernetes/pkg/features" // registers the gates
)

// SetDefaultFeatureGates must come before any daemon's arguments are parsed, which then override it.
func SetDefaultFeatureGates() error {
	// Each of thousands of series would gain buckets for as long as the process runs.
	return feature.DefaultMutableFeatureGate.OverrideDefault(metrics.NativeHistograms, false)
}
