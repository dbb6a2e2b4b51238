//go:build e2e

package e2e

import (
	"testing"

	"knarr/test/lab"
)

// featured is a cluster with every optional network feature, and a host on its LAN.
type featured struct {
	*twoNodes
	network  *lab.Lab
	outsider *lab.Host
}

func TestNetworkFeatures(t *testing.T) {
	t.Parallel()
	network := lab.New(t)
	server, agent, outsider := network.Host("server"), network.Host("agent"), network.Host("outsider")
	arguments := append(flowArguments(outsider), "--multicast", "--secondary-networks",
		"--node-port-local-range=61000-61009")
	c := &featured{startTwoNodes(network, server, agent, arguments), network, outsider}
	shared := func(*testing.T) *featured { return c }
	runTogether(t, shared, []subtest[*featured]{
		{"flows", testFlows},
		{"multicast", testMulticast},
		{"secondary networks", testSecondaryNetworks},
		{"node port local", testNodePortLocal},
	}...)

	runAll(t, shared, subtest[*featured]{"secondary networks after a restart", testSecondaryNetworksRestart})

	c.restartServer()
	runTogether(t, shared, []subtest[*featured]{
		{"flows off", testFlowsOff},
		{"multicast off", testMulticastOff},
		{"secondary networks off", testSecondaryNetworksOff},
		{"node port local off", testNodePortLocalOff},
	}...)
}
