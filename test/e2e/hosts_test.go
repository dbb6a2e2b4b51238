//go:build e2e

package e2e

import (
	"testing"

	"knarr/test/lab"
)

func TestHostWithOnlyIPTablesAndALoopbackResolver(t *testing.T) {
	t.Parallel()
	network := lab.New(t)
	host := network.Host("server", lab.Hide("nft"), lab.ResolvConf("nameserver 127.0.0.53\n"))
	serveDNS(host.Network, "127.0.0.53:53", "outside.example.", "192.0.2.99")
	host.WriteManifest("web.yaml", webManifest("web"))
	assertRefused(t, host.TryRun("knarr", "server"), "without the nft program", "--disable-network-policy")
	server := host.StartServer("--disable-network-policy").WaitReady()
	assertContains(t, server.Log(), "using iptables", "relaying their queries")

	client := host.RunPod("client")
	awaitPage(t, client, "http://web", "web-")
	assertMasqueraded(t, network, host, client)
	assertContains(t, host.Run("iptables-save", "-t", "nat"), "KUBE-SERVICES", "KNARR-MASQUERADE")
	awaitLookUp(t, client, "outside.example.", "192.0.2.99")
	assertEqual(t, "the pods' upstream resolver", host.ReadFile(lab.DataDir+"/agent/etc/resolv.conf"),
		"nameserver 169.254.53.53\n")
}

func TestHostWithNoDefaultRouteOrResolver(t *testing.T) {
	t.Parallel()
	host := lab.New(t).Host("server", lab.NoDefaultRoute(), lab.ResolvConf(""))
	host.WriteManifest("web.yaml", webManifest("web"))
	host.StartServer().WaitReady()
	awaitPage(t, host.RunPod("client"), "http://web", "web-")
	serviceIP := host.Kubectl("get", "service", "web", "-o", "jsonpath={.spec.clusterIP}")
	awaitOutput(t, host.TryRun, []string{"busybox", "wget", "-qO-", "http://" + serviceIP}, "web-")
}

func TestHostWithNoAddressWaitsForOne(t *testing.T) {
	t.Parallel()
	host := lab.New(t).Host("server", lab.LoopbackOnly())
	server := host.StartServer()
	assertContains(t, server.WaitForLog("waiting for this host's address"), "--node-ip")
	host.Run("ip", "address", "add", "192.0.2.1/32", "dev", "lo")
	server.WaitReady()
	awaitLookUp(t, host.RunPod("client"), "kubernetes.default.svc.cluster.local.", "10.43.0.1")
}

func TestHostWithNoPacketFilterIsRefused(t *testing.T) {
	t.Parallel()
	host := lab.New(t).Host("server", lab.Hide("nft", "iptables-restore"))
	assertRefused(t, host.TryRun("knarr", "server"), "install the nftables package")
	if _, err := host.Stat(lab.DataDir); err == nil {
		t.Error("the data directory was created")
	}
}
