package daemonargs

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/client-go/tools/leaderelection"

	"knarr/internal/base/args"
	"knarr/internal/controlplane/servers"
)

const nodeRestriction = "NodeRestriction"

// mergeAPIServer lets the user's arguments displace the defaults that the apiserver would refuse beside them.
func mergeAPIServer(defaults args.Defaults, extra []string) []string {
	// Anonymous access stays off unless the file turns it on: see upstream.NewAPIServer.
	defaults.Displace(extra, "authentication-config", "anonymous-auth")
	defaults.Displace(extra, "service-account-signing-endpoint",
		"service-account-key-file", "service-account-signing-key-file")
	if len(args.Entries(extra, "authorization-mode")) == 0 {
		if args.Value(extra, "authorization-policy-file") != "" {
			defaults["authorization-mode"] += ",ABAC"
		}
		if args.Value(extra, "authorization-webhook-config-file") != "" {
			defaults["authorization-mode"] += ",Webhook"
		}
	}
	defaults.Displace(extra, "authorization-config", "authorization-mode")

	extra = slices.Clone(extra)
	// The apiserver must accept the tokens that it signs.
	key := args.Value(extra, "service-account-signing-key-file")
	if key != "" && args.Value(extra, "service-account-key-file") == "" {
		extra = append(extra, "service-account-key-file+="+key)
	}
	// Without this plugin any node can change any other, so it stays beside the user's until it is disabled by name.
	plugins := "enable-admission-plugins"
	if args.Value(extra, "admission-control") != "" {
		plugins = "admission-control"
	}
	named := slices.Concat(args.Entries(extra, plugins), args.Entries(extra, "disable-admission-plugins"))
	if !slices.Contains(named, nodeRestriction) {
		extra = append(extra, plugins+"+="+nodeRestriction)
	}
	return args.Merge(defaults, extra)
}

// fitElection adds the times of leader election, moved where the user's own would leave them out of order.
// The lease must outlast the deadline, and the deadline the longest wait between retries.
func fitElection(defaults args.Defaults, extra []string) {
	const (
		leaseFlag = "leader-elect-lease-duration"
		renewFlag = "leader-elect-renew-deadline"
		retryFlag = "leader-elect-retry-period"
	)
	given := func(flag string) time.Duration {
		// The daemon reports a value that is no duration.
		duration, _ := time.ParseDuration(args.Value(extra, flag))
		return duration
	}
	lease, renew, retry := servers.LeaseDuration, servers.RenewDeadline, servers.RetryPeriod
	wait := time.Duration(leaderelection.JitterFactor * float64(cmp.Or(given(retryFlag), retry)))
	switch own := given(leaseFlag); {
	case given(renewFlag) > 0:
		renew = given(renewFlag)
	case own > 0 && (renew >= own || renew <= wait):
		renew = (wait + own) / 2
	case renew <= wait:
		renew = 2 * wait
	}
	if lease <= renew {
		lease = renew * 3 / 2
	}
	if wait >= renew {
		retry = renew / 4
	}
	defaults[leaseFlag], defaults[renewFlag], defaults[retryFlag] = lease.String(), renew.String(), retry.String()
}
