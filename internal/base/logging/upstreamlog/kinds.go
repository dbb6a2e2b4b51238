package upstreamlog

import (
	"fmt"
	"strings"

	"knarr/internal/base/logging"
)

// kindOf groups errors that have one cause, for rate limiting. A full disk or an
// unreachable server makes each controller log a different message for each object.
func kindOf(message string) string {
	if fault := logging.DiskFault(message); fault != "" {
		return fault
	}
	if before, _, refused := strings.Cut(message, ": connect: connection refused"); refused {
		address := before[strings.LastIndexByte(before, ' ')+1:]
		return "refused by " + address
	}
	for _, fault := range []string{"etcdserver: request timed out", "etcdserver: no leader", "http: Handler timeout"} {
		if strings.Contains(message, fault) {
			return fault
		}
	}
	return logging.Shape(message)
}

const evictionPrefix = "Eviction manager: "

// evictionNotice turns the kubelet's info lines about evictions into a warning. It is empty for other lines.
func evictionNotice(message string, details []any) string {
	event, found := strings.CutPrefix(message, evictionPrefix)
	if !found || len(details) == 0 {
		return ""
	}
	subject := fmt.Sprint(details[len(details)-1])
	switch {
	case event == "pod is evicted successfully":
		return "evicted the pod " + subject
	case event != "must evict pod(s) to reclaim":
		return ""
	case subject == "ephemeral-storage":
		subject = "disk space"
	}
	return "this node is short of " + subject + ", so it evicts its pods and takes no new ones, " +
		"except critical ones. Free some, and it takes pods again"
}
