//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"knarr/test/lab"
)

const storageRoot = lab.DataDir + "/storage"

func claimManifest(name, mode, more string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: %s}, spec: {accessModes: [%s], "+
		"resources: {requests: {storage: 1Mi}}, %s}}\n---\n", name, mode, more)
}

func classManifest(name, more string) string {
	return fmt.Sprintf("{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: %s}, "+
		"provisioner: rancher.io/local-path, %s}\n---\n", name, more)
}

// mounting has the scheduler put a pod on a node, with a claim at /data.
func mounting(claim, node string) lab.PodOption {
	return func(pod *corev1.Pod) {
		pod.Spec.NodeSelector = map[string]string{corev1.LabelHostname: node}
		pod.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{
			PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim},
		}}}
		pod.Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "data", MountPath: "/data"}}
	}
}

// usedVolume returns the volume and directory of a claim in which a pod has run a script.
func (b batteries) usedVolume(t *testing.T, claim string, node *lab.Host, spec, script string) (volume, dir string) {
	t.Helper()
	b.apply(t, claimManifest(claim, "ReadWriteOnce", spec))
	pod := b.server.RunPod(claim, mounting(claim, node.Name))
	pod.Exec("sh", "-ec", script)
	pod.Delete()
	volume = b.server.Kubectl("get", "pvc", claim, "-o", "jsonpath={.spec.volumeName}")
	return volume, storageRoot + "/" + volume + "_default_" + claim
}

func (b batteries) awaitVolumeGone(t *testing.T, volume string) {
	t.Helper()
	awaitCommand(t, b.server, "knarr kubectl get pv "+volume, []string{"NotFound"})
}

func testReclaiming(t *testing.T, b batteries) {
	b.apply(t, classManifest("retained", "reclaimPolicy: Retain, volumeBindingMode: WaitForFirstConsumer"))
	kept, keptDir := b.usedVolume(t, "kept", b.server, "storageClassName: retained", "echo precious >/data/file")
	scratch, scratchDir := b.usedVolume(t, "scratch", b.server, "", "echo passing >/data/file")
	assertEqual(t, "modes", b.server.Run("stat", "-c", "%a", storageRoot, scratchDir), "700\n777")

	// A volume that is deleted before its claim must not leave its data behind.
	b.server.Kubectl("delete", "--wait=false", "pv", scratch)
	b.server.Kubectl("delete", "pvc", "kept", "scratch")
	b.awaitVolumeGone(t, scratch)
	assertRefused(t, b.server.TryRun("ls", scratchDir), "No such file")
	awaitKubectl(t, b.server, "get pv "+kept, "Released")
	b.server.Kubectl("delete", "pv", kept)
	assertEqual(t, "the retained file", b.server.ReadFile(keptDir+"/file"), "precious\n")
}

func testDeletionIsConfined(t *testing.T, b batteries) {
	const outside = "/opt/pvc-forged_outside"
	b.agent.WriteFile(outside+"/file", "precious")
	volume, dir := b.usedVolume(t, "linked", b.agent, "", "mkdir /data/mounted; ln -s "+outside+" /data/link")
	b.agent.Run("mount", "--bind", outside, dir+"/mounted")
	b.server.Kubectl("delete", "pvc", "linked")
	b.awaitEvent(t, volume, "VolumeFailedDelete", dir+"/mounted is a mount point")
	b.agent.Run("umount", dir+"/mounted")
	b.awaitVolumeGone(t, volume)
	assertRefused(t, b.agent.TryRun("ls", dir), "No such file")

	b.apply(t, `{apiVersion: v1, kind: PersistentVolume,
  metadata: {name: pvc-forged, annotations: {pv.kubernetes.io/provisioned-by: rancher.io/local-path, local.path.provisioner/selected-node: agent}},
  spec: {capacity: {storage: 1Mi}, accessModes: [ReadWriteOnce], persistentVolumeReclaimPolicy: Delete, hostPath: {path: `+outside+`},
    claimRef: {namespace: default, name: gone, uid: gone}}}`)
	b.awaitEvent(t, "pvc-forged", "VolumeFailedDelete", outside+" is not this volume's directory")
	assertEqual(t, "the file outside", b.agent.ReadFile(outside+"/file"), "precious")
}

func testRefusedClaims(t *testing.T, b batteries) {
	b.apply(t, classManifest("eager", "volumeBindingMode: Immediate")+
		classManifest("custom", "parameters: {pathPattern: x}")+
		claimManifest("eager", "ReadWriteOnce", "storageClassName: eager")+
		claimManifest("custom", "ReadWriteOnce", "storageClassName: custom")+
		claimManifest("shared", "ReadWriteMany", "")+claimManifest("unused", "ReadWriteOnce", ""))
	b.server.CreatePod("sharing", mounting("shared", "agent"))
	b.awaitEvent(t, "eager", "ProvisioningFailed", "WaitForFirstConsumer")
	b.awaitEvent(t, "custom", "ProvisioningFailed", "pathPattern")
	b.awaitEvent(t, "shared", "ProvisioningFailed", "use ReadWriteOnce")
	b.awaitEvent(t, "unused", "WaitForFirstConsumer")
}

func testNodeCannotMakeVolumes(t *testing.T, b batteries) {
	for _, identity := range []string{"kubelet", "kubeproxy", "k3scontroller"} {
		assertRefused(t, b.agent.RunCommand(lab.Command{
			Args: []string{"knarr", "kubectl", "--kubeconfig", lab.DataDir + "/agent/" + identity + ".kubeconfig",
				"create", "--validate=false", "-f", "-"},
			Stdin: `{apiVersion: v1, kind: PersistentVolume, metadata: {name: mine},
  spec: {capacity: {storage: 1Mi}, accessModes: [ReadWriteOnce], hostPath: {path: /}}}`,
		}), "persistentvolumes is forbidden")
	}
}

// shareStorageRoot makes a root that all may read, with a file of the user's and a volume as the first release made it.
func shareStorageRoot(host *lab.Host, root string) (oldVolume string) {
	oldVolume = root + "/pvc-11111111-2222-3333-4444-555555555555_default_old"
	host.Run("sh", "-ec", `mkdir -p "$2"; echo public >"$1/film"; echo private >"$2/file"; chmod 755 "$1"; `+
		`chmod 777 "$2"; chmod 644 "$1/film" "$2/file"`, "sh", root, oldVolume)
	return oldVolume
}

func assertVolumesArePrivate(t *testing.T, host *lab.Host, root, oldVolume string, command lab.PodOption) {
	t.Helper()
	asNobody := func(arguments ...string) lab.Result {
		return host.TryRun(append([]string{"setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"}, arguments...)...)
	}
	host.WriteManifest("old-volume.yaml", claimManifest("old", "ReadWriteOnce", `storageClassName: "", volumeName: old`)+
		`{apiVersion: v1, kind: PersistentVolume, metadata: {name: old}, spec: {capacity: {storage: 1Mi}, `+
		`accessModes: [ReadWriteOnce], local: {path: `+oldVolume+`},
  nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: Exists}]}]}}}}`)
	pod := host.RunPod("old", command, mounting("old", host.Name), func(pod *corev1.Pod) {
		pod.Spec.SecurityContext = &corev1.PodSecurityContext{RunAsUser: new(int64(65534))}
	})
	assertContains(t, pod.Exec("sh", "-ec", "touch /data/more; cat /data/file"), "private")

	volumes := strings.Fields(host.Kubectl("get", "pv", "-o", "jsonpath={..local.path}"))
	assertEqual(t, "the number of volumes", len(volumes), 2)
	for _, volume := range volumes {
		assertRefused(t, asNobody("cat", volume+"/file"), "Permission denied")
		assertRefused(t, asNobody("touch", volume+"/planted"), "Permission denied")
	}
	assertEqual(t, "the user's file", asNobody("cat", root+"/film").Stdout, "public\n")
}
