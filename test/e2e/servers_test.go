//go:build e2e

package e2e

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	k3sv1 "knarr/pkg/apis/k3s/v1"
	"knarr/test/lab"
	"knarr/test/releases"
)

// trio is three servers and an agent. Its steps build on each other.
type trio struct {
	a, b, c      *server
	agent        *lab.Host
	agentProcess *lab.Process
	pod          *lab.Pod
	container    string
}

func (c *trio) all() []*server { return []*server{c.a, c.b, c.c} }

func TestSeveralServers(t *testing.T) {
	// Elections need the processor, so this test runs alone.
	network := lab.New(t)
	c := &trio{agent: network.Host("agent"), b: &server{Host: network.Host("b")}, c: &server{Host: network.Host("c")}}
	c.a = startServer(network.Host("a"), lean, "--service-cidr=10.53.0.0/16", "--prune-manifests").ready()
	c.agentProcess = c.agent.Join(c.a.Host).WaitReady()
	c.pod = c.a.RunPod("survivor", lab.OnNode("agent"))
	c.container = containerOf(t, c.pod)
	for _, step := range []func(*trio, *testing.T){
		(*trio).migrate, (*trio).join, (*trio).manifests, (*trio).encrypt, (*trio).rotateToken,
		(*trio).loseOne, (*trio).changeSetting, (*trio).upgradeOne, (*trio).readdress, (*trio).removeAndReset,
	} {
		step(c, t)
		awaitKubectl(t, c.a.Host, "exec survivor -- nslookup kubernetes.default.svc.cluster.local", "10.53.0.1")
		assertEqual(t, "the pod's container", containerOf(t, c.pod), c.container)
	}
}

func (c *trio) migrate(t *testing.T) {
	a := c.a
	assertContains(t, refusal(t, c.b.Host, a.joinArguments()...), "SQLite", "--cluster-init")
	const everything = "get configmaps,secrets,serviceaccounts,clusterroles,services,deployments,nodes,addons -A " +
		"-o jsonpath={.items[*].metadata.uid}"
	a.Run("knarr", "addon", "wait")
	before, seen := awaitKubectl(t, a.Host, everything), revisionOf(t, a.Host)
	a.process.Stop()
	a.arguments = append(a.arguments, "--cluster-init")
	a.start().process.WaitForLog("moving the cluster from SQLite into etcd")
	a.process.Kill()
	a.start().ready()
	assertContains(t, awaitKubectl(t, a.Host, everything), strings.Fields(before)...)
	assertWatchesStartOver(t, a.Host, seen)
	assertContains(t, a.Run("sh", "-c", "cd "+serverDir+"/db; ls -d etcd/* sqlite-old-*/*"), "etcd/member", "/state.db")
	assertContains(t, a.Kubectl("get", "events"), "survivor")
}

func (c *trio) join(t *testing.T) {
	a := c.a
	assertContains(t, refusal(t, c.b.Host, a.joinArguments("--service-cidr=10.99.0.0/16")...),
		`service-cidr is "10.99.0.0/16" here, but "10.53.0.0/16" in the cluster`)
	assertContains(t, refusal(t, c.b.Host, "--server", a.ServerURL(), "--token", a.AgentToken()), "joins agents only")
	assertContains(t, refusal(t, c.b.Host, a.joinArguments("--node-name=agent")...), "belongs to another host")
	c.b.arguments, c.c.arguments = a.joinArguments(),
		a.joinArguments("--cluster-domain=cluster.local", "--etcd-expose-metrics",
			"--etcd-arg=quota-backend-bytes=3000000000")
	c.b.start().ready()
	awaitStatus(t, a.Host, "a, b: with two, losing either stops the cluster")
	c.c.start().ready()
	awaitStatus(t, c.c.Host, "a, b, c; quorum is 2", "4 of 4 Ready")
	awaitOutput(t, a.TryRun, []string{"curl", "-s", "http://" + c.c.IP + ":2381/metrics"},
		"etcd_server_quota_backend_bytes 3e+09", "etcd_server_is_learner 0")
	awaitKubectl(t, c.c.Host, "exec survivor -- hostname", "survivor")

	// The elected server makes the volume, on another server's node.
	for _, s := range []*server{c.b, c.c} {
		s.WriteManifest("claim-"+s.Name+".yaml", claimManifest("on-"+s.Name, "ReadWriteOnce", ""))
		pod := a.RunPod("user-"+s.Name, mounting("on-"+s.Name, s.Name))
		pod.Exec("touch", "/data/file")
		pod.Delete()
	}
}

func (c *trio) manifests(t *testing.T) {
	d := deployerOn(c.a.Host)(t)
	c.b.WriteManifest("only-b.yaml", configMapYAML("only-b", "1"))
	c.c.WriteManifest("follower.yaml", configMapYAML("follower", "1", "knarr.io/depends-on: only-b"))
	for _, s := range c.all() {
		s.WriteManifest("shared.yaml", configMapYAML("shared", "1"))
		s.WriteManifest("leaving.yaml", configMapYAML("leaving", "1"))
		s.WriteManifest("half-gone.yaml", configMapYAML("half-gone", "1"))
	}
	d.await("follower", k3sv1.StateReady)
	c.c.WriteManifest("rival.yaml", configMapYAML("only-b", "2"))
	d.await("rival", k3sv1.StateFailed, "declares it too")
	c.c.Remove(manifestPath("rival.yaml"))
	awaitKubectl(t, c.a.Host, "get addon -n kube-system shared leaving half-gone -o jsonpath={..status.servers[*].name}",
		"a b c a b c a b c")

	first := d.awaitValue("shared", "1")
	c.a.WriteManifest("shared.yaml", configMapYAML("shared", "2"))
	c.b.WriteManifest("shared.yaml", configMapYAML("shared", "2"))
	d.await("shared", k3sv1.StateWaiting, "frozen until the servers agree", "a has ", "c has ")
	settled, kept := d.await("only-b", k3sv1.StateReady), d.awaitValue("half-gone", "1")
	c.a.Remove(manifestPath("half-gone.yaml"))
	c.b.Remove(manifestPath("half-gone.yaml"))
	for _, s := range c.all() {
		s.Remove(manifestPath("leaving.yaml"))
	}
	d.awaitNoConfigMap("leaving")
	d.assertUntouched(kept)
	d.assertUntouched(first)
	assertEqual(t, "an Addon that nobody changed", d.await("only-b", k3sv1.StateReady).ResourceVersion,
		settled.ResourceVersion)
	c.c.WriteManifest("shared.yaml", configMapYAML("shared", "2"))
	d.awaitValue("shared", "2")
}

func (c *trio) changeSetting(t *testing.T) {
	c.b.process.Stop()
	c.b.arguments = append(c.b.arguments, "--service-node-port-range=20000-20009")
	c.b.start().ready()
	c.a.process.WaitForLog("this server takes the cluster's settings")
	c.c.process.WaitForLog("this server takes the cluster's settings")
	awaitKubectl(t, c.c.Host, "create service nodeport low --tcp=80 --node-port=20001")
}

// upgradeOne has c run an older version, with another packaged file, and then this one again.
func (c *trio) upgradeOne(t *testing.T) {
	older, version := releases.Previous(t)
	c.c.WriteFile("/opt/knarr", string(bytes.ReplaceAll(older, []byte("{name: wasmedge}, handler: wasmedge}"),
		[]byte("{name: wasmedgx}, handler: wasmedgx}"))))
	c.c.Run("chmod", "+x", "/opt/knarr")
	w := startWriters(t, c.all()...)
	c.c.process.Stop()
	c.c.process = c.c.Start(slices.Concat([]string{"/opt/knarr", "server"}, c.c.arguments)...).WaitReady()
	awaitStatus(t, c.a.Host, "their versions differ", "c "+version)
	awaitKubectl(t, c.a.Host, "get addon -n kube-system runtimes -o jsonpath={.status.state}{.status.servers[*].version}",
		"Ready", version)
	assertContains(t, c.c.ReadFile(manifestPath("runtimes.yaml")), "wasmedgx")
	assertLacks(t, c.a.Kubectl("get", "runtimeclasses"), "wasmedgx")
	c.c.process.Stop()
	c.c.start().ready()
	awaitCommand(t, c.a.Host, "knarr status", []string{"quorum is 2"}, "versions differ")
	w.Verify(t, clientsOf(c.all()...)...)
}

func (c *trio) readdress(t *testing.T) {
	readdress(c.c.Host, "192.0.2.77")
	c.c.process.WaitForLog("this host's address has changed")
	awaitKubectl(t, c.c.Host, "get node c -o wide", "192.0.2.77")
	awaitCommand(t, c.a.Host, "knarr status", []string{"a, b, c; quorum is 2"}, "does not answer")
}

func (c *trio) removeAndReset(t *testing.T) {
	a, b := c.a, c.b
	c.c.process.Stop()
	awaitKubectl(t, a.Host, "delete node b")
	b.process.WaitForLog(staysOut)
	awaitKubectl(t, a.Host, "get events --field-selector=reason=ServerKept", "b stays a server", "would cost quorum")
	awaitStatus(t, a.Host, "the Node b was deleted", "a, b, c; quorum is 2")
	c.c.start().ready()
	assertEqual(t, "the removed server's exit code", b.process.Wait(), 1)
	assertContains(t, b.process.Log(), "pods; their volumes stay", "was removed from the cluster when", "To join again")
	awaitStatus(t, a.Host, "a, c: with two")
	// b took this file with it.
	deployerOn(a.Host)(t).await("only-b", k3sv1.StateOrphaned)
	awaitKubectl(t, a.Host, "get addon -n kube-system only-b -o jsonpath={..reason}", "DirectoryLost")

	a.Kubectl("create", "configmap", "last-words")
	seen := revisionOf(t, a.Host)
	c.c.process.Kill()
	awaitStatus(t, a.Host, "more than half of the servers")
	a.process.Stop()
	assertSucceeded(t, a.TryRun("knarr", "server", "--cluster-reset"), "now start without --cluster-reset",
		"the old data is kept in")
	assertRefused(t, a.TryRun("knarr", "server", "--cluster-reset"), "reset already")
	a.start().ready()
	a.Kubectl("get", "configmap", "last-words")
	assertWatchesStartOver(t, a.Host, seen)

	b.Run("mv", serverDir+"/db", "/opt/old-db")
	b.arguments = a.joinArguments()
	b.start().ready()
	awaitStatus(t, b.Host, "a, b: with two")
	awaitKubectl(t, b.Host, "get secret early -o go-template={{.data.word|base64decode}}", "open-sesame")
}
