//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"runtime"
	"testing"

	"knarr/test/lab"
	"knarr/test/releases"
	"knarr/test/signer"
)

const clusterUpgrade = `apiVersion: knarr.io/v1
kind: ClusterUpgrade
metadata: {name: knarr}
spec: {address: "http://` + lab.GatewayIP + `", version: %s, attempt: %d}
`

func TestAManifestUpgradesTheCluster(t *testing.T) {
	t.Parallel()
	network, releaser := lab.New(t), signer.New(t)
	next, version := releases.Next(t)
	dist := releaser.Release(t, version, map[string]string{runtime.GOARCH: string(next)})
	network.Gateway.Serve(":80", http.FileServer(http.Dir(dist)))
	noTools := lab.Hide("kubectl", "crictl", "ctr")
	server := network.Host("server", noTools, lab.NoKnarr())
	hidden, router := network.HostBehindNAT("hidden", noTools, lab.NoKnarr())
	router.Run("nft", "add rule ip nat-router in tcp dport 80 drop")
	for _, host := range []*lab.Host{server, hidden} {
		host.CopyKnarr()
		host.InstallOpenRC()
		host.PrepareNode(lab.DataDir)
	}
	server.Run("knarr", "install", "server", "--disable=coredns,metrics-server")
	hidden.Run("knarr", "install", "agent", "--server", server.ServerURL(), "--token", server.AgentToken())
	pod := server.RunPod("web", lab.OnNode("hidden"))
	container := containerOf(t, pod)

	const keyFile = "/etc/rancher/knarr/trusted-keys/test.pub"
	assertRefused(t, server.TryRun("knarr", "upgrade", dist, "--drain"), "--drain needs --cluster")
	assertRefused(t, hidden.TryRun("knarr", "upgrade", "--cluster", dist), "needs a server")
	server.WriteFile(keyFile, releaser.Public.String())
	server.WriteManifest("upgrade.yaml", fmt.Sprintf(clusterUpgrade, version, 1))
	awaitKubectl(t, server, "get clusterupgrades", "Stopped", "1 of 2", "hidden: the release is signed by the key")
	assertRefused(t, server.TryRun("knarr", "status"), "FAIL  upgrade", "copy its .pub file into")

	hidden.WriteFile(keyFile, releaser.Public.String())
	server.WriteManifest("upgrade.yaml", fmt.Sprintf(clusterUpgrade, version, 2))
	awaitKubectl(t, server, "get clusterupgrades", "Complete", "2 of 2")
	server.Run("knarr", "addon", "wait", "upgrade")
	awaitKubectl(t, server, "get nodes -o jsonpath={..kubeletVersion}", version+" "+version)
	assertEqual(t, "the pod's container", containerOf(t, pod), container)

	assertSucceeded(t, hidden.TryRun("/usr/local/bin/knarr", "upgrade", "--rollback"))
	awaitKubectl(t, server, "get clusterupgrades", "Stopped", "hidden: it was upgraded, and has been taken back")
	server.Remove(lab.ManifestsDir + "/upgrade.yaml")
	server.Kubectl("delete", "clusterupgrade", "knarr")
	lab.AwaitOutput(t, server, "test -e "+lab.DataDir+"/server/release || echo discarded", "discarded")
}
