//go:build faults

package faults

import (
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"helm.sh/helm/v4/pkg/chart/v2/loader"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"

	"knarr/test/lab"
	"knarr/test/ledger"
)

// oldCluster was installed with the last release. It has Secrets, and a chart whose pod has a volume.
type oldCluster struct {
	network          *lab.Lab
	servers, agents  []*lab.Host
	snapshot, before string
}

const (
	inChartsPod = "knarr kubectl exec deployment/app -- "
	// chartState changes if the chart is installed again, or its container is replaced.
	chartState = "knarr kubectl get secret -l owner=helm -o name; " +
		"knarr kubectl get pod -l app=app -o jsonpath={..containerID}"
)

func TestUpgradeFromTheLastRelease(t *testing.T) {
	t.Run("sqlite", func(t *testing.T) {
		c := &oldCluster{network: lab.New(t)}
		c.servers = append(c.servers, c.install(t, "a", "server", "--secrets-encryption"))
		c.fill(t)
		c.upgrade(t)
		c.restore(t)
		c.rollBack(t)
	})
	t.Run("etcd", func(t *testing.T) {
		c := &oldCluster{network: lab.New(t)}
		a := c.install(t, "a", "server", etcd, "--secrets-encryption", "--node-taint=CriticalAddonsOnly:NoSchedule")
		c.servers = append(c.servers, a)
		for _, name := range []string{"b", "c"} {
			c.servers = append(c.servers, c.install(t, name, "server", "--server", a.ServerURL(), "--token", a.ServerToken(),
				"--node-taint=CriticalAddonsOnly:NoSchedule"))
		}
		c.agents = append(c.agents, c.install(t, "agent", "agent", "--server", a.ServerURL(), "--token", a.AgentToken()))
		c.fill(t)
		c.upgrade(t)
		c.restore(t)
	})
}

func writeProgram(t *testing.T, host *lab.Host, variable, path string) {
	t.Helper()
	program, err := os.ReadFile(os.Getenv(variable))
	if err != nil {
		t.Fatalf("%s names no binary, so use `make test-faults`: %v", variable, err)
	}
	host.WriteFile(path, string(program))
	host.Run("chmod", "755", path)
}

func (c *oldCluster) install(t *testing.T, name string, arguments ...string) *lab.Host {
	host := c.network.Host(name, lab.Hide("kubectl", "crictl", "ctr"), lab.NoKnarr())
	writeProgram(t, host, "KNARR_TEST_LAST_RELEASE", "/usr/local/bin/knarr")
	host.InstallOpenRC()
	host.PrepareNode(lab.DataDir)
	host.Run(append([]string{"knarr", "install"}, arguments...)...)
	return host
}

func packProbeChart(t *testing.T, name, version string) []byte {
	chart, err := loader.Load(filepath.Join("..", "e2e", "testdata", "charts", "probe"))
	must(t, err)
	chart.Metadata.Name, chart.Metadata.Version = name, version
	path, err := chartutil.Save(chart, t.TempDir())
	must(t, err)
	archive, err := os.ReadFile(path)
	must(t, err)
	return archive
}

func (c *oldCluster) fill(t *testing.T) {
	a := c.servers[0]
	manifest := fmt.Sprintf(`apiVersion: helm.cattle.io/v1
kind: HelmChart
metadata: {name: app, namespace: default}
spec: {chartContent: %s, valuesContent: "{image: %s, claim: true}"}
---
{apiVersion: v1, kind: Secret, metadata: {name: declared}, stringData: {word: declared}}
`, base64.StdEncoding.EncodeToString(packProbeChart(t, "probe", "1.0.0")), lab.ToolboxImage)
	for _, server := range c.servers {
		server.WriteManifest("app.yaml", manifest)
	}
	a.Kubectl("create", "secret", "generic", "typed", "--from-literal=word=typed")
	a.Run("knarr", "addon", "wait")
	lab.AwaitOutput(t, a, inChartsPod+"sh -c 'echo kept >/data/note; cat /data/note'", "kept")
	c.before = a.Run("sh", "-c", chartState)
	a.Run("knarr", "snapshot", "save", "--name=old")
	c.snapshot = a.Run("sh", "-c", "ls "+lab.DataDir+"/server/db/snapshots/old-*")
}

// upgrade uses the old binary's own command, as its manual says to.
func (c *oldCluster) upgrade(t *testing.T) {
	a := c.servers[0]
	writes := ledger.New().Start(t, 1, a.Client())
	for _, host := range append(c.servers, c.agents...) {
		writeProgram(t, host, "KNARR_TEST_BINARY", "/root/knarr")
		wantOutput(t, host.RunCommand(lab.Command{
			Args: []string{"knarr", "upgrade", "/root/knarr"}, Timeout: 3 * lab.Patience,
		}), 0, "is running")
		host.Run("cmp", "/root/knarr", "/usr/local/bin/knarr")
		writes.AwaitMore(t)
	}
	writes.Verify(t, a.Client())
	for _, host := range append(c.servers, c.agents...) {
		awaitHealthy(t, host)
	}
	c.hasEverything(t)
}

func (c *oldCluster) hasEverything(t *testing.T) {
	a := c.servers[0]
	a.Run("knarr", "addon", "wait", "app")
	lab.AwaitOutput(t, a, `knarr kubectl get secret declared typed `+
		`-o go-template='{{range .items}}{{.data.word | base64decode}} {{end}}'`, "declared typed")
	lab.AwaitOutput(t, a, inChartsPod+"cat /data/note", "kept")
	lab.AwaitOutput(t, a, inChartsPod+"nslookup kubernetes.default.svc.cluster.local", "10.43.0.1\n")
	if now := a.Run("sh", "-c", chartState); now != c.before {
		t.Errorf("the chart had\n%s\nand now has\n%s", c.before, now)
	}
}

func (c *oldCluster) restore(t *testing.T) {
	a := c.servers[0]
	a.Kubectl("delete", "secret", "typed")
	a.Kubectl("create", "configmap", "later")
	for _, server := range c.servers {
		server.Run("rc-service", "knarr", "stop")
	}
	a.Run("knarr", "snapshot", "restore", c.snapshot)
	for _, server := range c.servers {
		if server != a {
			server.Run("mv", lab.DataDir+"/server/db/etcd", "/root/etcd")
		}
		server.Run("rc-service", "knarr", "start")
		lab.AwaitOutput(t, server, "knarr kubectl get secret typed", "Opaque")
	}
	awaitHealthy(t, a)
	c.hasEverything(t)
	if maps := a.Kubectl("get", "configmaps"); strings.Contains(maps, "later") {
		t.Errorf("the restore kept what came after the snapshot:\n%s", maps)
	}
}

// rollBack has a NetworkPolicy, for which this release writes rules that the last one would leave to go stale.
func (c *oldCluster) rollBack(t *testing.T) {
	a := c.servers[0]
	a.WriteManifest("policy.yaml", `{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: open},
  spec: {podSelector: {}, ingress: [{}]}}`)
	lab.AwaitOutput(t, a, "nft list tables", "bridge knarr-policy")
	wantOutput(t, a.RunCommand(lab.Command{
		Args: []string{"knarr", "upgrade", "--rollback"}, Timeout: 3 * lab.Patience,
	}), 0, "+knarr1 is running")
	a.Kubectl("delete", "pods", "-n", "kube-system", "-l", "k8s-app=kube-dns")
	c.hasEverything(t)
}
