//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"knarr/test/lab"
)

const volumeDir = storageRoot + "/pvc-11111111-2222-3333-4444-555555555555_default_kept"

func withHostPath(path string) lab.PodOption {
	return func(pod *corev1.Pod) {
		pod.Spec.Volumes = []corev1.Volume{{Name: "host",
			VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: path}}}}
		// A subPath is bound into the kubelet's directory.
		pod.Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "host", MountPath: "/host", SubPath: "sub"}}
		pod.Spec.Containers[0].Ports = []corev1.ContainerPort{{ContainerPort: 8080, HostPort: 8081}}
	}
}

func assertNoPodRuns(t *testing.T, host *lab.Host) {
	t.Helper()
	awaitCommand(t, host, "cat /proc/[0-9]*/comm", nil, "knarr", "shim", "pause", "httpd", "coredns")
}

func testStopPods(t *testing.T, c *installation) {
	c.agent.WriteFile("/root/volume/sub/kept", "")
	pod := c.server.RunPod("polite", lab.OnNode("agent"), withHostPath("/root/volume"),
		lab.PodCommand("sh", "-c", "trap 'echo term >>/host/log; exit' TERM; echo start >>/host/log; sleep 600 & wait"),
		func(pod *corev1.Pod) {
			pod.Spec.TerminationGracePeriodSeconds = new(int64(20))
			pod.Spec.Containers[0].Lifecycle = &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{
				Exec: &corev1.ExecAction{Command: []string{"sh", "-c", "echo hook >>/host/log"}},
			}}
		})
	awaitCommand(t, c.agent, "cat /root/volume/sub/log", []string{"start"})
	assertRefused(t, c.agent.TryRun("knarr", "stop-pods"), "stop it first")
	t.Log(c.agent.TryRun("openrc", "shutdown").Output())
	assertEqual(t, "what the pod saw", c.agent.ReadFile("/root/volume/sub/log"), "start\nhook\nterm\n")
	assertNoPodRuns(t, c.agent)
	c.agent.Run("sh", "-c", "echo default >/run/openrc/softlevel && rc-service knarr-agent start")
	awaitCommand(t, c.agent, "cat /root/volume/sub/log", []string{"term\nstart"})
	pod.WaitReady()
}

func testUninstallKeepsData(t *testing.T, c *installation) {
	awaitKubectl(t, c.server, "get deployment -n kube-system coredns", "2/2")
	lab.Eventually(t, "the kubelet to clear away deleted pods", func() error {
		return missing(c.server.Kubectl("get", "pods", "-A", "-o", "jsonpath={..uid}"),
			strings.Fields(c.agent.Run("ls", "/var/lib/kubelet/pods"))...)
	})
	before, uid := footprint(c.agent), c.server.Kubectl("get", "namespace", "default", "-o", "jsonpath={.metadata.uid}")
	assertContains(t, c.agent.Run("knarr-agent-uninstall.sh", "--purge", "--dry-run"),
		"would stop the service knarr-agent", "would kill the pod", "would unmount /var/lib/kubelet/pods/",
		"would remove the nftables table ip kube-proxy", "cni0", "would remove /usr/local/bin/knarr\n",
		"would remove "+lab.DataDir+"/agent\n")
	assertSameLines(t, footprint(c.agent), before)

	c.agent.Run("knarr-killall.sh")
	assertNoPodRuns(t, c.agent)
	assertLacks(t, footprint(c.agent), "cni0", "flannel.1", "table ip", "table inet", "kubepods", "/run/knarr",
		"/run/netns/cni")
	c.agent.Run("knarr", "install")
	awaitKubectl(t, c.server, "exec on-agent -- hostname", "on-agent")

	for _, host := range []*lab.Host{c.agent, c.server} {
		host.WriteFile(volumeDir+"/file", "kept")
		assertContains(t, host.Run("knarr-uninstall.sh"), "--purge deletes them")
		assertNoPodRuns(t, host)
		assertLacks(t, footprint(host), "/usr/local/bin/knarr", "/usr/local/bin/kubectl", "/etc/init.d/knarr",
			"/var/lib/kubelet", "agent/containerd")
	}
	assertEqual(t, "the program that a link had displaced", c.server.ReadFile("/usr/local/bin/ctr"), "the host's own")
	for _, host := range []*lab.Host{c.server, c.agent} {
		assertSucceeded(t, pipeInstaller(host, nil), "is running")
		assertEqual(t, "the volume", host.ReadFile(volumeDir+"/file"), "kept")
	}
	assertEqual(t, "the cluster", c.server.Kubectl("get", "namespace", "default", "-o", "jsonpath={.metadata.uid}"), uid)
	awaitKubectl(t, c.server, "exec on-agent -- hostname", "on-agent")
}

func testPurge(t *testing.T, c *installation) {
	awaitKubectl(t, c.server, "exec polite -- ls /host", "kept")
	c.agent.Run("knarr-uninstall.sh", "--purge")
	assertNoPodRuns(t, c.agent)
	// The data directory was there before, with the lab's image in it.
	c.agent.Run("sh", "-c", "rm /root/volume/sub/kept && rm -r /root/volume && rmdir "+lab.DataDir)
	assertSameLines(t, footprint(c.agent), c.blank[c.agent])

	// The server shares its host with k3s's data, a mounted disk and rules of the user's.
	others := []string{lab.DataDir + "/k3s/server/token", lab.DataDir + "/data/mine", storageRoot + "/mine",
		"/root/disk/file", "/root/linked/file", "/etc/rancher/k3s/config.yaml", "/etc/rancher/node/password"}
	for _, path := range others {
		c.server.Run("sh", "-c", `mkdir -p "${1%/*}" && touch "$1"`, "sh", path)
	}
	c.server.Run("sh", "-c",
		fmt.Sprintf(`mkdir %[1]s/disk && mount --bind /root/disk %[1]s/disk && ln -s /root/linked %[1]s/link
		iptables -A INPUT -p tcp --dport 99 -j DROP`, volumeDir))
	assertContains(t, c.server.Run("knarr-uninstall.sh", "--purge"), volumeDir+"/disk: it is a mount point",
		"/var/lib/kubelet: k3s uses it too")
	c.server.Run(append([]string{"ls"}, others...)...)
	assertEqual(t, "what is left", strings.Join(strings.Fields(c.server.Run("ls", volumeDir, lab.DataDir)), " "),
		lab.DataDir+": data k3s storage "+volumeDir+": disk")
	assertContains(t, c.server.Run("iptables-save"), "--dport 99")
	assertLacks(t, c.server.Run("iptables-save"), "KUBE")
}
