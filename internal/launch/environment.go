package launch

import (
	"slices"
	"strings"
)

// childEnvironment leaves out knarr's own variables, which may hold tokens and
// would be inherited by every shim, and systemd's notification socket, through
// which upstream would declare the whole service ready.
func childEnvironment(own []string) []string {
	return slices.DeleteFunc(slices.Clone(own), func(variable string) bool {
		return slices.ContainsFunc([]string{"KNARR_", "K3S_", "NOTIFY_SOCKET=", "WATCHDOG_"},
			func(prefix string) bool { return strings.HasPrefix(variable, prefix) })
	})
}
