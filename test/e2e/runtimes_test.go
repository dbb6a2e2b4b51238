//go:build e2e

package e2e

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"knarr/test/lab"
)

const containerdDir = lab.DataDir + "/agent/etc/containerd"

// addRuntime installs a program that notes each use and passes it on to a bundled one.
func addRuntime(host *lab.Host, path, bundled string) {
	host.WriteFile(path, "#!/bin/sh\necho \"${0##*/} $*\" >>/opt/used\n"+
		"exec "+lab.DataDir+"/data/current/bin/"+bundled+" \"$@\"\n")
	host.Run("chmod", "+x", path)
}

func TestRuntimes(t *testing.T) {
	t.Parallel()
	host := lab.New(t).Host("server")
	addRuntime(host, "/usr/local/bin/crun", "runc")
	addRuntime(host, "/usr/local/nvidia/toolkit/nvidia-container-runtime", "runc")
	addRuntime(host, "/opt/kwasm/bin/containerd-shim-spin-v2", "containerd-shim-runc-v2")
	addRuntime(host, "/opt/templated", "runc")
	addRuntime(host, "/opt/dropped-in", "runc")
	refused := func(wanted string, arguments ...string) {
		t.Helper()
		process := host.StartServer(arguments...)
		assertEqual(t, "exit code", process.Wait(), 1)
		assertContains(t, process.Log(), wanted)
	}
	refused("the default runtime wasmtime is not on this host, which has crun, nvidia, runc, spin",
		"--default-runtime=wasmtime")
	host.WriteFile(containerdDir+"/config-v3.toml.d/extra.toml", "# a comment\n[plugins\n")
	refused("extra.toml:2: ")

	host.WriteFile(containerdDir+"/config-v3.toml.d/extra.toml",
		"\ufeff[plugins.'io.containerd.cri.v1.runtime'.containerd.runtimes.dropped-in]\r\n"+
			"runtime_type = 'io.containerd.runc.v2'\r\noptions.BinaryName = '/opt/dropped-in'\r\n")
	host.WriteFile(containerdDir+"/config.toml.tmpl", `{{ template "base" . }}
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.templated]
  runtime_type = "io.containerd.runc.v2"
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.templated.options]
  BinaryName = "/opt/templated"
  SystemdCgroup = {{ .SystemdCgroup }}
`)
	host.WriteManifest("classes.yaml",
		"{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: templated}, handler: templated}\n---\n"+
			"{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: dropped-in}, handler: dropped-in}")
	const pause = "registry.invalid/my/pause:1"
	host.WriteFile(lab.ImagesDir+"/pause.tar", lab.ImageArchive(t, pause))
	oldVolume := shareStorageRoot(host, "/opt/volumes")
	host.StartServer("--default-runtime=crun", "--pause-image=my/pause:1", "--system-default-registry=registry.invalid",
		"--default-local-storage-path=/opt/volumes", "--disable=metrics-server,coredns").WaitReady().
		WaitForLog("found the runtimes crun, nvidia, spin")
	host.Run("knarr", "addon", "wait", "--timeout=2m", "classes", "runtimes", "local-storage")

	host.WriteManifest("claim.yaml", claimManifest("moved", "ReadWriteOnce", ""))
	// This pause image is the toolbox, which holds the usual command's port.
	idle := lab.PodCommand("sleep", "3600")
	host.RunPod("plain", idle, mounting("moved", "server")).Exec("touch", "/data/file")
	assertContains(t, host.Run("find", "/opt/volumes"), "_default_moved/file")
	assertVolumesArePrivate(t, host, "/opt/volumes", oldVolume, idle)
	assertContains(t, host.ReadFile("/opt/used"), "crun --root")
	assertContains(t, host.Run("knarr", "ctr", "containers", "list"), pause)
	for class, program := range map[string]string{
		"nvidia": "nvidia-container-runtime", "templated": "templated", "dropped-in": "dropped-in",
	} {
		assertLacks(t, host.ReadFile("/opt/used"), program+" --root")
		host.RunPod(class, idle, func(pod *corev1.Pod) { pod.Spec.RuntimeClassName = &class })
		assertContains(t, host.ReadFile("/opt/used"), program+" --root")
	}
	// The stand-in is started, but cannot run a pod with another shim's options.
	host.CreatePod("spin", func(pod *corev1.Pod) { pod.Spec.RuntimeClassName = new("spin") })
	awaitOutput(t, host.TryRun, []string{"cat", "/opt/used"}, "containerd-shim-spin-v2 -namespace")
}

func TestSnapshotterFallsBack(t *testing.T) {
	t.Parallel()
	host := lab.New(t).Host("server")
	// overlayfs cannot write to another overlayfs.
	host.Run("sh", "-ec", "cd /var/lib; mkdir -p stack/lower stack/upper stack/work "+lab.DataDir+"/agent/containerd; "+
		"mount -t overlay -o lowerdir=stack/lower,upperdir=stack/upper,workdir=stack/work overlay "+
		lab.DataDir+"/agent/containerd")
	process := host.StartServer("--disable=metrics-server,coredns").WaitReady()
	assertContains(t, process.WaitForLog("overlayfs does not work"), "using the native snapshotter")
	assertEqual(t, "the image", strings.TrimSpace(host.RunPod("copied").Exec("cat", "/image-name")), lab.ToolboxImage)
	assertContains(t, host.Run("knarr", "ctr", "snapshots", "--snapshotter=native", "list"), "Active")
}
