//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"knarr/test/lab"
)

const (
	containerdRoot = lab.DataDir + "/agent/containerd"

	// notingScript tells the host what each start finds on its volume.
	notingScript = `trap 'exit 0' TERM; echo "start $(ls /data)" >>/witness/starts; httpd -f -p 8080 -h /data & wait $!`

	unmountVolumes = `grep -o ' /var/lib/kubelet/pods/[^ ]*' /proc/self/mounts | sort -r | xargs -r -n1 umount`

	// clearingScript does to a host what k3s's uninstall script does. It deletes when /opt/go appears.
	clearingScript = unmountVolumes + `
for namespace in /run/netns/cni-*; do umount $namespace; rm $namespace; done
for port in $(ip -o link show master cni0 | cut -d' ' -f2 | cut -d@ -f1); do ip link delete $port; done
ip link delete cni0
ip link delete flannel.1
rm -rf /var/lib/cni
until test -e /opt/go; do sleep 0.1; done
rm -rf /run/k3s /run/flannel /var/lib/kubelet
`
)

// repairing is a node with one pod, which serves a note from its volume.
type repairing struct {
	host    *lab.Host
	process *lab.Process
	pod     *lab.Pod
}

func TestANodeRepairsItself(t *testing.T) {
	t.Parallel()
	host := lab.New(t).Host("server")
	host.MountDisk(containerdRoot, 256)
	process := host.StartServer("--disable=metrics-server,coredns").WaitReady()
	host.WriteManifest("claim.yaml", claimManifest("data", "ReadWriteOnce", ""))
	pod := host.RunPod("db", mounting("data", host.Name), lab.PodCommand("sh", "-c", notingScript), func(pod *corev1.Pod) {
		witness := corev1.HostPathVolumeSource{Path: "/opt/witness", Type: new(corev1.HostPathDirectoryOrCreate)}
		pod.Spec.Volumes = append(pod.Spec.Volumes,
			corev1.Volume{Name: "witness", VolumeSource: corev1.VolumeSource{HostPath: &witness}})
		pod.Spec.Containers[0].VolumeMounts = append(pod.Spec.Containers[0].VolumeMounts,
			corev1.VolumeMount{Name: "witness", MountPath: "/witness"})
		pod.Spec.PriorityClassName = "system-node-critical"
	})
	lab.AwaitOutput(t, host, "cat /opt/witness/starts", "start")
	pod.Exec("sh", "-c", "echo precious >/data/note; : >/witness/starts")
	runAll(t, func(t *testing.T) repairing {
		return repairing{host.For(t), process.For(t), pod.For(t)}
	}, []subtest[repairing]{
		{"a pod that is deleted between two runs", testPodDeletedMeanwhile},
		{"a volume that is unmounted between two runs", testUnmountedVolume},
		{"after k3s's uninstall script", testClearedKubeletDirectory},
		{"a pod's network device", testDeletedPodDevice},
		{"a missing volume is named as the cause", testMissingVolumeIsNamed},
		{"containerd on a full disk", testContainerdOnAFullDisk},
	}...)
}

// awaitNewRun waits for one copy of the pod, not the given one, that serves the note over the pod network.
func (r repairing) awaitNewRun(t *testing.T, old string) {
	t.Helper()
	lab.Eventually(t, "the pod to run again", func() error {
		if containerOf(t, r.pod) == old {
			return fmt.Errorf("it still has the container %s", old)
		}
		return r.host.TryRun("timeout", "2", "wget", "-qO-", r.pod.URL("/note")).Err
	})
	assertEqual(t, "copies", len(r.webServers()), 1)
	for start := range strings.Lines(r.host.ReadFile("/opt/witness/starts")) {
		assertEqual(t, "what a start found on its volume", start, "start note\n")
	}
}

func (r repairing) webServers() (pids []int) {
	for _, process := range r.host.Processes() {
		if process.Args[0] == "httpd" {
			pids = append(pids, process.PID)
		}
	}
	return pids
}

func (r repairing) killContainerd() {
	r.host.Signal(r.host.FindProcesses("knarr child containerd")[0].PID, syscall.SIGKILL)
}

// The kubelet removes such a pod's volumes before its container has ended, which is no damage.
func testPodDeletedMeanwhile(t *testing.T, r repairing) {
	pod := r.host.RunPod("meanwhile", lab.PodCommand("sleep", "1000"))
	uid := r.host.Kubectl("get", "pod", "meanwhile", "-o", "jsonpath={.metadata.uid}")
	r.host.Signal(childOf(t, r.host, "node").PID, syscall.SIGSTOP)
	pod.Delete()
	killChild(t, r.host, "node")
	awaitCommand(t, r.host, "ls /var/lib/kubelet/pods; knarr crictl pods --state=ready", []string{"db"}, uid, "meanwhile")
	assertLacks(t, r.process.Log(), "only a new start of the kubelet repairs")
}

func testUnmountedVolume(t *testing.T, r repairing) {
	// The kubelet waits ten seconds after the second crash.
	old := containerOf(t, r.pod)
	r.host.Signal(r.webServers()[0], syscall.SIGKILL)
	r.awaitNewRun(t, old)
	old = containerOf(t, r.pod)
	r.host.Signal(r.webServers()[0], syscall.SIGKILL)
	awaitCommand(t, r.host, "knarr crictl ps", []string{"CONTAINER"}, "Running")
	r.host.Run("sh", "-c", unmountVolumes)
	r.process.WaitForLog("the container starts once knarr has set its volumes up again")
	r.awaitNewRun(t, old)
}

func testClearedKubeletDirectory(t *testing.T, r repairing) {
	old := containerOf(t, r.pod)
	r.host.WriteFile("/opt/k3s-uninstall.sh", clearingScript)
	script := r.host.Start("sh", "/opt/k3s-uninstall.sh")
	r.process.WaitForLog("waiting for the clearing of /var/lib/kubelet to end")
	r.host.WriteFile("/opt/go", "")
	script.Wait()
	r.awaitNewRun(t, old)
	r.host.Run("ls", "/var/lib/kubelet/device-plugins/kubelet.sock", "/var/lib/kubelet/pod-resources/kubelet.sock",
		"/run/flannel/subnet.env")
	assertContains(t, r.host.Run("knarr", "crictl", "pods"), "db")
	r.pod.Exec("test", "-s", "/var/run/secrets/kubernetes.io/serviceaccount/token")
}

func testDeletedPodDevice(t *testing.T, r repairing) {
	old := containerOf(t, r.pod)
	r.host.Run("sh", "-c", "ip link delete $(ip -o link show master cni0 | cut -d' ' -f2 | cut -d@ -f1)")
	r.process.WaitForLog("restarting the pod default/db: something deleted its network device")
	r.awaitNewRun(t, old)
}

func testMissingVolumeIsNamed(t *testing.T, r repairing) {
	r.host.Run("mkdir", "/opt/disk")
	r.host.WriteManifest("needy.yaml", workloadYAML("Deployment", "needy", "",
		`command: [sleep, "3600"], volumeMounts: [{name: disk, mountPath: /disk}]`)+
		"      volumes: [{name: disk, hostPath: {path: /opt/disk, type: Directory}}]\n")
	awaitKubectl(t, r.host, "get deployment needy", "1/1")
	// As after a reboot without the disk, a new kubelet finds the pod's last run and no volume.
	node := childOf(t, r.host, "node").PID
	r.host.Signal(node, syscall.SIGSTOP)
	r.host.Run("sh", "-ec", "knarr crictl stopp $(knarr crictl pods -q --name needy); rmdir /opt/disk")
	r.host.Signal(node, syscall.SIGKILL)
	awaitStatus(t, r.host, "needy is Progressing", "/opt/disk is not a directory")
	r.host.Run("mkdir", "/opt/disk")
	awaitKubectl(t, r.host, "get deployment needy", "1/1")
}

func testContainerdOnAFullDisk(t *testing.T, r repairing) {
	const filler = containerdRoot + "/filler"
	old, server := containerOf(t, r.pod), r.webServers()
	_, id, _ := strings.Cut(old, "://")
	fill := func() {
		r.host.TryRun("sh", "-c", "test -e $0 || fallocate -l 1G $0; cat /dev/zero >>$0; sync -f $0; cat /dev/zero >>$0",
			filler)
	}
	restart := func() {
		logged := len(r.process.Log())
		r.killContainerd()
		lab.Eventually(t, "containerd to start", func() error {
			return missing(r.process.Log()[logged:], "containerd is running")
		})
	}

	// It starts on its reserve.
	fill()
	awaitStatus(t, r.host, "FAIL  disk", "is full")
	restart()
	assertContains(t, r.host.Run("knarr", "crictl", "ps", "-q"), id)

	// With that gone, it waits.
	fill()
	r.killContainerd()
	r.process.WaitForLog("waiting for disk space")
	r.host.Remove(filler)
	lab.AwaitOutput(t, r.host, "knarr crictl ps -q", id)
	assertEqual(t, "the pod's processes", fmt.Sprint(r.webServers()), fmt.Sprint(server))

	// A container that it can never load again is ended before it is replaced.
	r.host.Run("rm", "-r", containerdRoot+"/io.containerd.grpc.v1.cri/containers/"+id)
	restart()
	r.process.WaitForLog("whose record is damaged")
	r.awaitNewRun(t, old)
}
