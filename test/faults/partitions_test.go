//go:build faults

package faults

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"knarr/test/lab"
	"knarr/test/ledger"
)

// member is one of three servers with embedded etcd.
type member struct {
	*lab.Host
	arguments []string
	process   *lab.Process
}

func (m *member) start() *lab.Process {
	m.process = m.StartServer(m.arguments...)
	return m.process
}

func startMembers(t *testing.T, network *lab.Lab, flags ...string) (members []*member) {
	for _, name := range []string{"a", "b", "c"} {
		m := &member{Host: network.Host(name), arguments: append([]string{etcd}, flags...)}
		if len(members) > 0 {
			m.arguments = []string{"--server", members[0].ServerURL(), "--token", members[0].ServerToken()}
		}
		m.start().WaitReady()
		members = append(members, m)
	}
	lab.AwaitOutput(t, members[0], "knarr status", "a, b, c; quorum is 2")
	return members
}

// clientsOf are each on their server's host, so they also reach one that is cut off.
func clientsOf(members []*member) (clients []kubernetes.Interface) {
	for _, m := range members {
		clients = append(clients, m.Client())
	}
	return clients
}

// drop discards what arrives on the member's cable and matches, until mended.
func (m *member) drop(match string) (mend func()) {
	m.Run("nft", "table inet fault { chain in { type filter hook prerouting priority raw; iif eth0 "+match+" drop; }; }")
	return func() { m.Run("nft", "delete table inet fault") }
}

func TestThreeServersStayLinearizable(t *testing.T) {
	members, random := startMembers(t, lab.New(t), lean), newDice(t)
	clients := clientsOf(members)
	writes := ledger.New().Start(t, 1, clients...)
	record := newHistory(t, clients[0].CoreV1().ConfigMaps(metav1.NamespaceDefault))
	ctx, stop := context.WithCancel(t.Context())
	var users sync.WaitGroup
	for _, client := range append(clients, clients...) {
		own := dice{rand.New(rand.NewPCG(random.Uint64(), 0))}
		users.Go(func() { record.use(ctx, own, client.CoreV1().ConfigMaps(metav1.NamespaceDefault)) })
	}

	// Each server has its turn at each fault, and so the leader has too.
	for _, turn := range random.Perm(len(members)) {
		a, b := members[turn], members[(turn+1)%len(members)]
		faults := networkFaults(a, b)
		random.Shuffle(len(faults), func(i, j int) { faults[i], faults[j] = faults[j], faults[i] })
		for _, f := range faults {
			// Some end before an election could, and some after every lease has run out.
			lasts := time.Second + random.within(24*time.Second)
			t.Logf("%s for %s", f.name, lasts.Round(time.Second))
			mend := f.begin()
			time.Sleep(lasts)
			mend()
			for _, m := range members {
				awaitHealthy(t, m)
			}
			writes.AwaitMore(t)
		}
	}
	stop()
	users.Wait()
	writes.Verify(t, clients...)
	operations := record.effective()
	verdict := linearizable(operations)
	if t.Logf("%d operations: %s", len(operations), verdict); verdict != porcupine.Ok || len(operations) < 1000 {
		t.Fail()
	}
}

type fault struct {
	name  string
	begin func() (mend func())
}

func networkFaults(a, b *member) []fault {
	together := func(mendA, mendB func()) func() { return func() { mendA(); mendB() } }
	const lossy = "numgen random mod 100 < 25"
	return []fault{
		{a.Name + " is cut off", func() func() { a.Cut(); return a.Mend }},
		{fmt.Sprintf("%s and %s are apart", a.Name, b.Name), func() func() {
			return together(a.drop("ip saddr "+b.IP), b.drop("ip saddr "+a.IP))
		}},
		{a.Name + " hears nothing", func() func() { return a.drop("") }},
		{fmt.Sprintf("%s and %s lose a quarter of their packets", a.Name, b.Name), func() func() {
			return together(a.drop(lossy), b.drop(lossy))
		}},
		{a.Name + " is stopped", func() func() { a.process.Stop(); return func() { a.start().WaitReady() } }},
	}
}

func TestServersAreAwayWhileAnAgentReboots(t *testing.T) {
	const absence = 10 * time.Minute
	network := lab.New(t)
	members, agent := startMembers(t, network, "--disable=metrics-server"), network.Host("agent")
	agent.Join(members[0].Host).WaitReady()
	pod := members[0].RunPod("resident", lab.OnNode("agent"))
	writes := ledger.New().Start(t, 1, clientsOf(members)...)
	writes.AwaitMore(t)

	for _, m := range members {
		m.Reboot()
	}
	writes.Stop()
	moment := newDice(t).within(absence / 2)
	time.Sleep(moment)
	agent.Reboot()
	waiting := agent.Join(members[0].Host)
	waiting.WaitForLog("settings of the last run")
	time.Sleep(absence - moment)
	if waiting.Exited() {
		t.Fatal("the agent gave up")
	}

	// The server that the agent was told of stays away.
	members[1].start()
	members[2].start().WaitReady()
	waiting.WaitReady()
	lab.AwaitOutput(t, members[1], "knarr kubectl exec resident -- nslookup kubernetes.default.svc.cluster.local",
		"10.43.0.1\n")
	members[0].start().WaitReady()
	writes.Verify(t, clientsOf(members)...)
	first := pod.UID
	if must(t, pod.Refresh()); pod.UID != first || pod.DeletionTimestamp != nil {
		t.Error("the pod was evicted")
	}
}
