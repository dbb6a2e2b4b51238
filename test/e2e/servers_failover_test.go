//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"knarr/test/lab"
)

func (c *trio) leader(t *testing.T, from *server, lease string) string {
	holder, _, _ := strings.Cut(awaitKubectl(t, from.Host,
		"get lease -n kube-system "+lease+" -o jsonpath={.spec.holderIdentity}"), "_")
	return holder
}

func (c *trio) loseOne(t *testing.T) {
	for _, fault := range []string{"killed", "cut"} {
		leader := c.leader(t, c.a, "kube-controller-manager")
		others := slices.DeleteFunc(c.all(), func(s *server) bool { return s.Name == leader })
		victim := c.all()[slices.IndexFunc(c.all(), func(s *server) bool { return s.Name == leader })]
		lasting := func() (pids []int) {
			for _, name := range []string{"etcd", "control-plane", "node"} {
				pids = append(pids, childOf(t, victim.Host, name).PID)
			}
			return pids
		}
		before, w := lasting(), startWriters(t, c.all()...)
		w.AwaitMore(t)
		// Of these, the balancer sends some to the victim.
		connections := c.agentConnections(t, victim)
		started := time.Now()
		if fault == "cut" {
			victim.Cut()
		} else {
			victim.process.Kill()
		}
		connections.awaitAllServed(t)
		t.Logf("%s: the agent had failed over after %s", fault, time.Since(started))
		awaitKubectl(t, others[0].Host, "create namespace "+fault)
		awaitKubectl(t, others[0].Host, "get serviceaccount default -n "+fault)
		t.Logf("%s: the controller-manager had resumed after %s", fault, time.Since(started))
		lab.Eventually(t, "other leaders", func() error {
			if slices.Contains([]string{c.leader(t, others[0], "knarr"), c.leader(t, others[0], "kube-scheduler")},
				victim.Name) {
				return fmt.Errorf("%s still leads", victim.Name)
			}
			return nil
		})
		t.Logf("%s: all controllers had a leader after %s", fault, time.Since(started))
		others[0].RunPod("after-"+fault, lab.OnNode("agent"))
		awaitStatus(t, others[1].Host, victim.Name+" does not answer")
		w.AwaitMore(t)

		if fault == "cut" {
			victim.process.WaitForLog("controllers stopped")
			victim.process.WaitForLog("the datastore (embedded etcd) is away")
			victim.Mend()
			victim.process.WaitForLog("the datastore is back")
			assertEqual(t, "etcd, apiserver and kubelet", fmt.Sprint(lasting()), fmt.Sprint(before))
		} else {
			victim.start().ready()
		}
		w.Verify(t, clientsOf(c.all()...)...)
	}
}
