//go:build e2e

package e2e

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"knarr/test/lab"
)

const ssdRoot = "/opt/ssd"

func runAsNobody(pod *corev1.Pod) {
	pod.Spec.SecurityContext = &corev1.PodSecurityContext{RunAsUser: new(int64(65534)), RunAsGroup: new(int64(65534))}
}

func TestHostWithAStrictUmaskThatChanges(t *testing.T) {
	t.Parallel()
	network := lab.New(t)
	host := network.Host("server")
	host.PrepareNode(lab.DataDir)
	host.WriteFile(ssdRoot+"/film", "precious")
	host.WriteManifest("ssd.yaml",
		classManifest("ssd", "volumeBindingMode: WaitForFirstConsumer, parameters: {nodePath: "+ssdRoot+"/}")+
			claimManifest("fast", "ReadWriteOnce", "storageClassName: ssd"))
	start := func(umask string) *lab.Process {
		return host.Start("sh", "-c", "umask "+umask+"; exec knarr server").WaitReady()
	}
	process := start("077")
	writer := host.RunPod("writer", runAsNobody, mounting("fast", "server"))
	writer.Exec("sh", "-c", "echo kept >/data/note")
	awaitLookUp(t, writer, "kubernetes.default.svc.cluster.local.", "10.43.0.1")
	testPrivateState(t, defaultServer{network, host, process, writer})
	writer.Delete()

	// The first release kept no record of the name.
	process.Stop()
	host.Remove(lab.DataDir + "/agent/node-name.json")
	host.Run("hostname", "renamed")
	process = start("027")
	assertContains(t, process.Log(), "this host is named renamed, and stays the Node server")
	assertEqual(t, "the Nodes", host.Kubectl("get", "nodes", "-o", "name"), "node/server")
	reader := host.RunPod("reader", runAsNobody, mounting("fast", "server"))
	assertContains(t, reader.Exec("cat", "/data/note", "/etc/resolv.conf"), "kept", "nameserver")
	reader.Delete()

	t.Run("nodePath", func(t *testing.T) { testNodePath(t, host.For(t)) })
	t.Run("a floating address", func(t *testing.T) { testFloatingAddress(t, host.For(t), process.For(t)) })
}

func testNodePath(t *testing.T, host *lab.Host) {
	volume := host.Kubectl("get", "pvc", "fast", "-o", "jsonpath={.spec.volumeName}")
	assertEqual(t, "the note", host.ReadFile(ssdRoot+"/"+volume+"_default_fast/note"), "kept\n")
	assertRefused(t, host.TryRun("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", "ls",
		ssdRoot+"/"+volume+"_default_fast/"), "Permission denied")
	host.Kubectl("delete", "pvc", "fast")
	awaitCommand(t, host, "knarr kubectl get pv "+volume, []string{"NotFound"})
	assertEqual(t, "what is left", host.Run("find", ssdRoot, "!", "-type", "d", "-o", "-name", "pvc-*"), ssdRoot+"/film")
}

func testFloatingAddress(t *testing.T, host *lab.Host, process *lab.Process) {
	const floating, interim = "192.0.2.50", "192.0.2.60"
	host.Run("ip", "address", "add", floating+"/32", "dev", "eth0")
	host.Run("ip", "address", "del", host.IP+"/24", "dev", "eth0")
	process.WaitForLog(floating + " may be a floating one")

	// The kernel now lists the floating address first.
	host.Run("ip", "address", "add", interim+"/24", "dev", "eth0")
	host.Run("ip", "route", "replace", "default", "via", lab.GatewayIP)
	awaitKubectl(t, host, "get node server -o jsonpath={..addresses[*].address}", interim+" server")
	host.Run("ip", "address", "add", host.IP+"/24", "dev", "eth0")
	awaitKubectl(t, host, "get node server -o jsonpath={..addresses[*].address}", host.IP+" server")
	assertLacks(t, process.Log(), "to "+floating)
}

func TestDoctorFailsWhatAStartRefuses(t *testing.T) {
	t.Parallel()
	host := lab.New(t).Host("server", lab.Hide("iptables-restore", "modprobe"))
	assertBothRefuse := func(wanted ...string) {
		t.Helper()
		assertRefused(t, host.TryRun("knarr", "doctor"), wanted...)
		assertRefused(t, host.TryRun("knarr", "server"), wanted...)
	}
	host.Run("sh", "-ec", "mkdir -p "+lab.DataDir+"; mount -t tmpfs -o noexec none "+lab.DataDir)
	assertBothRefuse("mounted noexec", "--data-dir")
	host.Run("umount", lab.DataDir)

	host.WriteFile("/usr/local/bin/nft", "#!/bin/sh\necho 'nftables v0.9.8 (E.D.S.)'\n")
	host.Run("chmod", "755", "/usr/local/bin/nft")
	assertBothRefuse("nft 0.9.8 is too old", "install the iptables package")
	host.Remove("/usr/local/bin/nft")

	// BusyBox's modprobe is asked about a module that seems not to be loaded.
	host.Run("sh", "-c", `ln -s "$(command -v busybox)" /usr/local/bin/modprobe`)
	index := "/lib/modules/" + host.Run("uname", "-r") + "/modules.dep"
	doctor := func() string {
		return host.TryRun("unshare", "-m", "sh", "-c", "mount -t tmpfs none /proc/sys/net/bridge; knarr doctor").Output()
	}
	host.WriteFile(index, "kernel/other.ko:\n")
	host.Run("sh", "-c", `rm -f "$(dirname "$0")"/modules.[ab]*`, index)
	assertContains(t, doctor(), "the kernel lacks br_netfilter")
	host.WriteFile(index, "kernel/br_netfilter.ko:\n")
	assertContains(t, doctor(), "overlay, br_netfilter, nf_conntrack, and those")
}
