package resident

import (
	"encoding/json"
	"io"
	"net/netip"
	"os"
	"time"

	"knarr/internal/base/logging"
	"knarr/internal/daemon/supervisor"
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

// Child is a run of `knarr child NAME`. See supervisor.Child for the fields.
type Child struct {
	Name           string
	Env, After     []string
	StopTimeout    time.Duration
	KillUntilReady bool
	HideEtcdClient bool
}

// Supervised describes the child as a run of the program at path.
func (c Child) Supervised(path string, input []byte) supervisor.Child {
	var stderr io.Writer = os.Stderr
	if c.HideEtcdClient {
		stderr = logging.WithoutEtcdClient(stderr)
	}
	return supervisor.Child{
		Name: c.Name, Path: path, Args: []string{"knarr", "child", c.Name}, Env: c.Env, Input: input, Stderr: stderr,
		After: c.After, StopTimeout: c.StopTimeout, KillUntilReady: c.KillUntilReady,
		OnStart: func(int) {}, OnReady: func() {}, OnExit: func(string) {}, OnSilence: func(string) {},
	}
}
