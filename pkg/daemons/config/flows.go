package config

import (
	"cmp"
	"fmt"
	"time"
)

// The defaults of FlowOptions.
const (
	DefaultFlowPollInterval  = 5 * time.Second
	DefaultFlowActiveTimeout = time.Minute
	DefaultFlowIdleTimeout   = 15 * time.Second
)

// maxFlowPollInterval is within the time for which a node remembers a deleted pod's address.
const maxFlowPollInterval = 5 * time.Minute

// FlowOptions say whether nodes track their pods' connections, and where they send them.
type FlowOptions struct {
	Enabled      bool          `json:"enabled,omitempty"`
	PollInterval time.Duration `json:"pollInterval,omitempty"`
	// Collector is zero if nothing is exported.
	Collector FlowCollector `json:"collector,omitzero"`
	// A connection is exported after ActiveTimeout of traffic, and after IdleTimeout without any.
	ActiveTimeout time.Duration `json:"activeTimeout,omitempty"`
	IdleTimeout   time.Duration `json:"idleTimeout,omitempty"`
}

// FlowCollector receives IPFIX.
type FlowCollector struct {
	// Address is HOST:PORT, and Protocol is udp or tcp.
	Address  string `json:"address"`
	Protocol string `json:"protocol"`
}

// IsSet reports whether there is a collector.
func (c FlowCollector) IsSet() bool { return c.Address != "" }

// String returns the option's value.
func (c FlowCollector) String() string {
	if !c.IsSet() {
		return ""
	}
	return c.Address + ":" + c.Protocol
}

// setDefaults leaves at zero what has no effect, so that validation can tell that it was given.
func (f *FlowOptions) setDefaults() {
	if f.Collector.IsSet() {
		f.Enabled = true
		f.ActiveTimeout = cmp.Or(f.ActiveTimeout, DefaultFlowActiveTimeout)
		f.IdleTimeout = cmp.Or(f.IdleTimeout, DefaultFlowIdleTimeout)
	}
	if f.Enabled {
		f.PollInterval = cmp.Or(f.PollInterval, DefaultFlowPollInterval)
	}
}

func (v validator) flows(c *Control, _ *Node) {
	f := c.Features.Flows
	if f.PollInterval > maxFlowPollInterval {
		v.report(fmt.Sprintf("flow-poll-interval must be at most %s", maxFlowPollInterval), "flow-poll-interval")
	}
	if f.PollInterval != 0 && !f.Enabled {
		v.report("flow-poll-interval has no effect without flows or flow-collector: add one, or remove it",
			"flow-poll-interval")
	}
	needsCollector := func(option string, value time.Duration) {
		if value != 0 && !f.Collector.IsSet() {
			v.report(option+" has no effect without flow-collector: add that, or remove it", option)
		}
	}
	needsCollector("flow-active-timeout", f.ActiveTimeout)
	needsCollector("flow-idle-timeout", f.IdleTimeout)
}
