//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"testing"
	"time"

	networkingv1 "k8s.io/api/networking/v1"

	"knarr/test/lab"
	"knarr/test/netpaths"
)

// hearsGroup sends from one pod to a group address until the other has heard it, or gives up after some tries.
func hearsGroup(t *testing.T, from, to *endpoint, group string) (heard bool) {
	t.Helper()
	const port = 9200
	address, family := netip.MustParseAddr(group), "udp4"
	if address.Is6() {
		family = "udp6"
	}
	inbox, outbox := to.network.ListenPacket(family, fmt.Sprint(":", port)), from.network.ListenPacket(family, ":0")
	defer inbox.Close()
	defer outbox.Close()
	for try := 0; try < 3 && !heard; try++ {
		// A drop on the way does not show here.
		_, err := outbox.WriteTo([]byte("anyone?"), net.UDPAddrFromAddrPort(netip.AddrPortFrom(address, port)))
		if err := errors.Join(err, inbox.SetDeadline(time.Now().Add(100*time.Millisecond))); err != nil {
			t.Fatal(err)
		}
		_, _, err = inbox.ReadFrom(make([]byte, 100))
		heard = err == nil
	}
	return heard
}

// The pods x/a, x/none and y/b are on the agent.
func testGroupTraffic(t *testing.T, c *policed) {
	selected, free, other := c.endpoints[0], c.endpoints[2], c.endpoints[4]
	subnet := agentSubnet(c.Server).Addr().As4()
	subnet[3] = 255
	// Every host is in these two multicast groups. To the second, a pod sends from its link-local address.
	groups := []string{netip.AddrFrom4(subnet).String(), "255.255.255.255", "224.0.0.1", "ff02::1"}
	policy := shutAll()
	policy.Spec.PodSelector.MatchLabels = map[string]string{"role": "a"}
	for _, policies := range [][]networkingv1.NetworkPolicy{nil, {policy}} {
		c.enforce(t, policies...)
		for _, group := range groups {
			lab.Eventually(t, "a pod that no policy selects to hear "+group, func() error {
				if !hearsGroup(t, other, free, group) {
					return errors.New("it hears nothing")
				}
				return nil
			})
		}
	}
	for _, group := range groups {
		assertEqual(t, "the selected pod hears "+group, hearsGroup(t, other, selected, group), false)
		assertEqual(t, "the selected pod is heard at "+group, hearsGroup(t, selected, free, group), false)
	}
}

// testPolicyOnOwnRuntime needs Debian's containerd 1.x, whose records of pods' networks lack the field netns.
func testPolicyOnOwnRuntime(t *testing.T, host *lab.Host, client *lab.Pod) {
	free, selected := host.RunPod("free"), host.RunPod("selected", lab.Label("shut", "yes"))
	from := host.NetworkOf(client)
	for _, pod := range []*lab.Pod{free, selected} {
		netpaths.Echo(host.NetworkOf(pod), 80)
	}
	assertLacks(t, host.Run("sh", "-c", "cat /var/lib/cni/results/*"), `"netns"`)
	awaitIsolation := func() {
		awaitEcho(t, from, selected.IP(), 80, false)
		awaitEcho(t, from, free.IP(), 80, true)
		awaitEcho(t, from, selected.IP(), 80, false)
	}
	awaitEcho(t, from, selected.IP(), 80, true)
	host.WriteFile("/root/policy.yaml", `{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, `+
		`metadata: {name: shut}, spec: {podSelector: {matchLabels: {shut: "yes"}}}}`)
	host.Kubectl("create", "-f", "/root/policy.yaml")
	awaitIsolation()

	// cri-dockerd keeps the records elsewhere, and without the pod's UID.
	host.Run("sh", "-c", `cd /var/lib/cni && mkdir away && mv results/* away`)
	awaitEcho(t, from, free.IP(), 80, false)
	host.Run("sh", "-c", `cd /var/lib/cni && for f in away/*; do sed s/K8S_POD_UID/UNUSED/ $f >cache/results/${f#*/}; done`)
	awaitIsolation()
	host.Run("sh", "-c", `cd /var/lib/cni && mv away/* results && rm -r away cache/results/*`)
}
