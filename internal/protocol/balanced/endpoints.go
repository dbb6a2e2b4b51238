package balanced

import (
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/utils/ptr"
)

// IsReady reads the endpoint's condition as kube-proxy does.
func IsReady(e discoveryv1.Endpoint) bool { return ptr.Deref(e.Conditions.Ready, true) }

// IsDraining reports whether the endpoint's pod is terminating but still serves.
// kube-proxy sends to such endpoints when it has no ready one.
func IsDraining(e discoveryv1.Endpoint) bool {
	return ptr.Deref(e.Conditions.Serving, true) && ptr.Deref(e.Conditions.Terminating, false)
}
