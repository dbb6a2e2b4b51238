// Package gates holds the feature gates whose defaults differ from upstream's.
package gates

import (
	"k8s.io/apiserver/pkg/util/feature"
	metrics "k8s.io/component-base/metrics/features"
	_ "k8s.io/kubernetes/pkg/features" // registers the gates
)

// SetDefaults must come before any daemon's arguments are parsed, which then override it.
func SetDefaults() error {
	// Each of thousands of series would gain buckets for as long as the process runs.
	return feature.DefaultMutableFeatureGate.OverrideDefault(metrics.NativeHistograms, false)
}
