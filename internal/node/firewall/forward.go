package firewall

import (
	"context"
	"os/exec"
	"strings"
)

// DropsForwarded reports whether iptables drops forwarded packets by default,
// as it does under Docker and ufw.
func DropsForwarded(ctx context.Context) bool {
	rules, err := exec.CommandContext(ctx, "iptables", "-w", "-S", "FORWARD").Output()
	return err == nil && strings.HasPrefix(string(rules), "-P FORWARD DROP")
}
