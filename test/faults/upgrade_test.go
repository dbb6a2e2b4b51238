//go:build faults

package faults

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"knarr/test/lab"
	"knarr/test/ledger"
	"knarr/test/releases"
	"knarr/test/signer"
)

const movable = `apiVersion: apps/v1
kind: Deployment
metadata: {name: movable}
spec:
  selector: {matchLabels: {app: movable}}
  template:
    metadata: {labels: {app: movable}}
    spec:
      nodeSelector: {kubernetes.io/hostname: a}
      terminationGracePeriodSeconds: 0
      containers: [{name: web, image: ` + lab.ToolboxImage + `}]
`

func wantOutput(t *testing.T, result lab.Result, code int, wanted ...string) {
	t.Helper()
	t.Log(result.Output())
	for _, part := range wanted {
		if result.Code != code || !strings.Contains(result.Output(), part) {
			t.Fatalf("it exited with %d; want %d and %q", result.Code, code, part)
		}
	}
}

func copyRelease(t *testing.T, from string, host *lab.Host, to string) {
	files, err := os.ReadDir(from)
	must(t, err)
	for _, file := range files {
		content, err := os.ReadFile(filepath.Join(from, file.Name()))
		must(t, err)
		host.WriteFile(filepath.Join(to, file.Name()), string(content))
	}
}

// Only c, which has no Node, has the releases. a leads at first, and b loses power in its turn.
func TestClusterUpgradeOutlastsKills(t *testing.T) {
	network, releaser := lab.New(t), signer.New(t)
	var hosts []*lab.Host
	install := func(name string, arguments ...string) *lab.Host {
		host := network.Host(name, lab.Hide("kubectl", "crictl", "ctr"), lab.NoKnarr())
		host.CopyKnarr()
		host.InstallOpenRC()
		host.PrepareNode(lab.DataDir)
		host.Run(append([]string{"knarr", "install"}, arguments...)...)
		hosts = append(hosts, host)
		return host
	}
	a := install("a", "server", lean, etcd)
	b := install("b", "server", lean, "--server", a.ServerURL(), "--token", a.ServerToken())
	c := install("c", "server", lean, "--server", a.ServerURL(), "--token", a.ServerToken(), "--disable-agent")
	agent := install("agent", "agent", "--server", a.ServerURL(), "--token", a.AgentToken())
	agent.Run("rc-service", "knarr-agent", "stop")
	a.WriteManifest("movable.yaml", movable)
	stays := a.RunPod("stays", lab.OnNode("a"))
	container := runOf(t, stays)

	next, version := releases.Next(t)
	copyRelease(t, releaser.Release(t, version, map[string]string{runtime.GOARCH: string(next)}), c, "/root/good")
	copyRelease(t, releaser.Release(t, version, map[string]string{
		runtime.GOARCH: releases.Broken(version, "echo out of cheese; exit 1"),
	}), c, "/root/broken")
	upgrade := func(arguments ...string) lab.Result {
		return c.RunCommand(lab.Command{
			Args: append([]string{"knarr", "upgrade", "--cluster"}, arguments...), Timeout: 3 * lab.Patience,
		})
	}
	wantOutput(t, upgrade("/root/good"), 1, "copy its .pub file into")
	for _, host := range hosts {
		host.WriteFile("/etc/rancher/knarr/trusted-keys/test.pub", releaser.Public.String())
	}
	wantOutput(t, upgrade("/root/good", "--dry-run"), 0, "\n1      a ", "\n2      b ", "\n3      c ", " agent ")
	wantOutput(t, c.TryKubectl("get", "clusterupgrades"), 0, "No resources")

	writes := ledger.New().Start(t, 1, a.Client(), c.Client())
	wantOutput(t, upgrade("/root/broken"), 1, "stopped at a", "runs again", "out of cheese")
	wantOutput(t, c.TryRun("knarr", "status"), 2, "FAIL  upgrade", "out of cheese")
	if _, err := b.Stat(lab.DataDir + "/agent/upgrade/job.json"); !errors.Is(err, os.ErrNotExist) {
		t.Fatalf("the broken release went on to b: %v", err)
	}

	const movablePod = "knarr kubectl get pods -l app=movable --no-headers"
	lab.AwaitOutput(t, c, movablePod, "Running")
	evicted := strings.Fields(c.Run("sh", "-c", movablePod))[0]
	command := c.Start("knarr", "upgrade", "--cluster", "/root/good", "--drain")
	command.WaitForLog("a: Draining")
	command.Kill()
	lab.AwaitOutput(t, c, "knarr kubectl get clusterupgrades", "1 of 4")
	lab.AwaitOutput(t, b, "cat "+lab.DataDir+"/agent/upgrade/log", "Starting "+version)
	b.Reboot()
	lab.AwaitOutput(t, c, "knarr status", "; b: it ")
	writes.AwaitMore(t)
	b.BootOpenRC()

	wantOutput(t, upgrade("/root/good", "--drain"), 0, "3 of 4", "agent: it is off")
	agent.Run("rc-service", "knarr-agent", "start")
	lab.AwaitOutput(t, c, "knarr kubectl get clusterupgrades", "Complete", "4 of 4")
	for _, host := range hosts {
		awaitHealthy(t, host)
		wantOutput(t, host.TryRun("knarr", "status", "-o", "json"), 0, fmt.Sprintf(`"version": %q`, version))
	}
	writes.Verify(t, a.Client(), b.Client(), c.Client())
	lab.AwaitOutput(t, c, "echo cordoned: $(knarr kubectl get nodes -o jsonpath={..unschedulable}).", "cordoned: .")
	lab.AwaitOutput(t, c, movablePod, "Running")
	if pods := c.Run("sh", "-c", movablePod); strings.Contains(pods, evicted) || runOf(t, stays) != container {
		t.Errorf("only %s should have been replaced, but there is:\n%s", evicted, c.Kubectl("get", "pods"))
	}
}
