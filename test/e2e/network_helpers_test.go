//go:build e2e

package e2e

import (
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"testing"

	"knarr/test/lab"
	"knarr/test/netpaths"
)

func dualStackRanges() []string {
	return []string{"--cluster-cidr=10.42.0.0/16,fd42::/56", "--service-cidr=10.43.0.0/16,fd43::/112"}
}

// twoNodes is a server and an agent with a pod on each.
type twoNodes struct {
	*netpaths.Pair
	server, agent *lab.Process
}

func startTwoNodes(network *lab.Lab, server, agent *lab.Host, serverArgs []string, agentArgs ...string) *twoNodes {
	c := &twoNodes{server: server.StartServer(serverArgs...).WaitReady()}
	c.agent = agent.Join(server, agentArgs...).WaitReady()
	c.Pair = netpaths.Deploy(network, server, agent)
	return c
}

// restartServer gives the cluster other settings, which the agent picks up.
func (c *twoNodes) restartServer(args ...string) {
	c.server.Stop()
	c.server = c.Server.StartServer(args...).WaitReady()
}

// awaitCommand waits until a command's output has all of has and none of lacks.
func awaitCommand(t *testing.T, host *lab.Host, command string, has []string, lacks ...string) {
	t.Helper()
	lab.Eventually(t, command+" on "+host.Name, func() error {
		output := host.TryRun("sh", "-c", command).Output()
		for _, part := range lacks {
			if strings.Contains(output, part) {
				return fmt.Errorf("%q is still in:\n%s", part, output)
			}
		}
		return missing(output, has...)
	})
}

// serveClientAddress has the outside world tell each client its address.
func serveClientAddress(network *lab.Lab) {
	network.Gateway.Serve(":8000", http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		client, _, _ := net.SplitHostPort(request.RemoteAddr)
		fmt.Fprint(w, client)
	}))
}

func awaitSeenAs(t *testing.T, from *lab.Network, outside, wanted string) {
	t.Helper()
	lab.Eventually(t, outside+" to see "+wanted, func() error {
		seen, err := from.Get("http://" + net.JoinHostPort(outside, "8000"))
		if err == nil && seen != wanted {
			err = fmt.Errorf("it sees %s", seen)
		}
		return err
	})
}

// agentSubnet must be asked for, since upstream's allocator skips a subnet when it sees a new Node twice.
func agentSubnet(server *lab.Host) netip.Prefix {
	return netip.MustParsePrefix(server.Kubectl("get", "node", "agent", "-o", "jsonpath={.spec.podCIDR}"))
}
