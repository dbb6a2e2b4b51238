package supervisor

import (
	"encoding/json"
	"net/netip"
	"time"

	"knarr/internal/host"
)

// Plan is what to run until the host's addresses or the cluster's settings change.
type Plan struct {
	// Start is the time that stages are measured from.
	Start    time.Time
	NodeName string
	// ReadyNote ends the line that says that knarr is ready.
	ReadyNote string
	// Addresses came from AddressRule.
	Addresses   []netip.Addr
	AddressRule host.AddressRule
	Children    []Child
	// Input is each child's standard input.
	Input json.RawMessage
}

// Replanned is the answer of `knarr child plan`.
type Replanned struct {
	Plan  Plan
	Error string
}

// PlanChild names the short-lived child that makes a new plan.
const PlanChild = "plan"

// Child describes one process, which is started as `knarr child NAME`.
type Child struct {
	Name string
	Env  []string
	// After names earlier children that must have been ready once.
	After []string
	// StopTimeout is the time between SIGTERM and SIGKILL.
	StopTimeout time.Duration
	// KillUntilReady is for a child that does harm if it is asked to stop while it starts.
	KillUntilReady bool
	// HideEtcdClient drops the etcd client's own log lines from the child's output.
	HideEtcdClient bool
}
