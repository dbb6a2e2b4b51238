//go:build e2e

package e2e

import (
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"runtime"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/version"

	"knarr/test/lab"
	"knarr/test/releases"
)

func (c *installation) version(t *testing.T, host *lab.Host) string {
	report, _ := statusReport(t, host)
	return report.Version
}

func upgradeTo(host *lab.Host, program string, flags ...string) lab.Result {
	host.WriteFile("/root/program", program)
	defer host.Remove("/root/program")
	return host.TryRun(append([]string{"knarr", "upgrade", "/root/program"}, flags...)...)
}

// keepsPods fails the test if a container is replaced before its end.
func (c *installation) keepsPods(t *testing.T) {
	for _, pod := range c.pods {
		container := containerOf(t, pod)
		t.Cleanup(func() { assertEqual(t, "the container of "+pod.Name, containerOf(t, pod), container) })
	}
}

func testUpgradeRefusals(t *testing.T, c *installation) {
	runs, own := runOf(c.server)+runOf(c.agent), version.MustParseGeneric(c.version(t, c.server))
	minor := func(step int) string {
		return releases.Broken(fmt.Sprintf("v1.%d.0+knarr1", int(own.Minor())+step), "exit 1")
	}
	assertRefused(t, upgradeTo(c.server, minor(2)), "install each minor version in turn")
	assertRefused(t, upgradeTo(c.server, minor(-1)), "older minor version", "--rollback")
	assertRefused(t, upgradeTo(c.agent, minor(1)), "upgrade the servers")
	c.server.WriteFile("/root/old.yaml", fmt.Sprintf("{apiVersion: v1, kind: Node, metadata: {name: old}, "+
		"status: {nodeInfo: {kubeletVersion: v1.%d.0}}}", own.Minor()-3))
	c.server.Run("sh", "-c", "kubectl create -f /root/old.yaml && rm /root/old.yaml")
	assertRefused(t, upgradeTo(c.server, minor(1)), "the node old runs")
	c.server.Kubectl("delete", "node", "old")

	assertRefused(t, upgradeTo(c.server, "\x7fELF of another kind"), "does not run on this host")
	assertRefused(t, upgradeTo(c.server, "#!/bin/sh\necho k3s version"), "is not knarr")
	assertRefused(t, upgradeTo(c.server, strings.Replace(minor(0), "config) ", "config) echo no such key; exit 1 ", 1)),
		"does not accept", "no such key")
	assertRefused(t, upgradeTo(c.server, minor(0), "--sha256="+strings.Repeat("0", 64)), "does not match its checksum")
	assertRefused(t, c.server.TryRun("knarr", "upgrade", "http://"+lab.GatewayIP+"/absent/knarr.gz",
		"--sha256="+strings.Repeat("0", 64)), "404")
	assertRefused(t, c.server.TryRun("knarr", "upgrade", mirrorURL), "plain HTTP", "--sha256")
	assertRefused(t, c.server.TryRun("knarr", "upgrade", "--rollback"), "no earlier version")
	assertSucceeded(t, c.server.TryRun("knarr", "upgrade", mirrorURL,
		"--sha256="+c.server.Run("sha256sum", "/usr/local/bin/knarr")[:64]), "nothing changes")
	assertEqual(t, "the runs", runOf(c.server)+runOf(c.agent), runs)
}

func testBrokenUpgrade(t *testing.T, c *installation) {
	c.keepsPods(t)
	own := c.version(t, c.server)
	broken := strings.Split(own, "+")[0] + "+knarr9"
	assertRefused(t, upgradeTo(c.server, releases.Broken(broken, "echo out of cheese; exit 1")), own+" runs again",
		"out of cheese")
	assertRefused(t, upgradeTo(c.agent, releases.Broken(broken, "exec sleep 600"), "--timeout=2s"), own+" runs again",
		"not ready in time")

	// This one makes the data unreadable for the old binary first. It renames, since it may be killed at any moment.
	migrating := releases.Broken(broken, "cd "+lab.DataDir+"/server; echo 2 >format.new; mv format.new format; exit 1")
	assertRefused(t, upgradeTo(c.server, migrating), "has format 2",
		lab.DataDir+"/data/previous/knarr upgrade --rollback --restore-data")
	// A second try must not save the broken version over the good one.
	c.server.WriteFile("/root/again", migrating)
	assertRefused(t, c.server.TryRun(lab.DataDir+"/data/previous/knarr", "upgrade", "/root/again"), "has format 2")
	c.server.Run(lab.DataDir+"/data/previous/knarr", "upgrade", "--rollback", "--restore-data")
	assertEqual(t, "the version", c.version(t, c.server), own)
}

func testUpgradeAndRollback(t *testing.T, c *installation) {
	c.keepsPods(t)
	own := c.version(t, c.server)
	next, nextVersion := releases.Next(t)
	nextSum := fmt.Sprintf("%x", sha256.Sum256(next))
	c.mirror.HandleFunc("/next/knarr-"+runtime.GOARCH+".gz", func(w http.ResponseWriter, _ *http.Request) {
		compressor, _ := gzip.NewWriterLevel(w, gzip.NoCompression)
		defer compressor.Close()
		_, _ = compressor.Write(next) // the client checks what it gets
	})
	const nextURL = "http://" + lab.GatewayIP + "/next"
	c.server.Kubectl("create", "configmap", "before")
	assertSucceeded(t, c.server.TryRun("knarr", "upgrade", nextURL, "--sha256="+nextSum), nextVersion+" is running")
	assertSucceeded(t, pipeInstaller(c.agent, []string{"INSTALL_KNARR_ARTIFACT_URL=" + nextURL,
		"INSTALL_KNARR_SHA256=" + nextSum}), "Saving "+own, nextVersion+" is running")
	awaitKubectl(t, c.server, "get nodes -o jsonpath={..kubeletVersion}", nextVersion+" "+nextVersion)
	// Enough writes that a watch from the newer revision would miss the next ones.
	c.server.Run("sh", "-c", `for i in $(seq 200); do echo "--- {apiVersion: v1, kind: ConfigMap, `+
		`metadata: {name: after$i}}" | sed 's/ /\n/'; done | kubectl create -f -`)

	// The rollbacks below need the binary and the data from before the upgrade that worked.
	broken := releases.Broken(strings.Split(own, "+")[0]+"+knarr9", "exit 1")
	assertRefused(t, upgradeTo(c.server, broken), nextVersion+" runs again", "--rollback still leads to "+own)

	c.server.WriteFile(configFile, "only-in-the-next-version: true\n")
	assertRefused(t, c.server.TryRun("knarr", "upgrade", "--rollback"), "does not accept")
	c.server.Remove(configFile)
	assertSucceeded(t, c.server.TryRun("knarr", "upgrade", "--rollback"), own+" is running")
	assertContains(t, c.server.Kubectl("get", "configmaps"), "before", "after200")
	assertRefused(t, c.server.TryRun("knarr", "upgrade", "--rollback"), "runs already")

	assertSucceeded(t, c.server.TryRun("knarr", "upgrade", "--rollback", "--restore-data"), "The newer one is in")
	assertContains(t, c.server.Kubectl("get", "configmaps"), "before")
	assertLacks(t, c.server.Kubectl("get", "configmaps"), "after")
	c.server.Run("sh", "-c", "grep -q after200 "+lab.DataDir+"/server/db/rolled-back-*/state.db*")
	c.server.RunPod("after-rewind", lab.OnNode("agent")).Delete()
}

func TestUpgradeOfServersThatShareEtcd(t *testing.T) {
	t.Parallel()
	network := lab.New(t)
	serveMirror(t, network)
	a, b := blankHost(t, network, "a"), blankHost(t, network, "b")
	assertSucceeded(t, pipeInstaller(a, nil, "--cluster-init", "--disable=metrics-server,coredns"))
	assertSucceeded(t, b.TryRun("sh", "-c", a.TryRun("knarr", "token", "join", "--role=server").Stdout))
	awaitStatus(t, b, "a, b: with two")
	lab.Eventually(t, "b's line to name b, and to pin both servers", func() error {
		line := b.Run("knarr", "token", "join")
		if download, _, _ := strings.Cut(line, " | "); strings.Count(download, "sha256//") != 2 ||
			!strings.Contains(download, b.ServerURL()) {
			return errors.New(download)
		}
		return nil
	})

	next, nextVersion := releases.Next(t)
	assertSucceeded(t, upgradeTo(b, string(next)), "Saved the snapshot "+snapshotsDir+"/before-upgrade-b-",
		nextVersion+" is running")
	awaitKubectl(t, a, "create configmap after")
	run := runOf(b)
	assertRefused(t, b.TryRun("knarr", "upgrade", "--rollback", "--restore-data"), "other servers may share",
		"snapshot restore "+snapshotsDir+"/before-upgrade-b-")
	assertEqual(t, "the run", runOf(b), run)
	assertSucceeded(t, b.TryRun("knarr", "upgrade", "--rollback"))
	awaitKubectl(t, b, "get configmap after")
}
