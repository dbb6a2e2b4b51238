//go:build vm

package vm_test

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"knarr/test/lab"
	"knarr/test/releases"
	"knarr/test/vm"
)

const (
	mirrorURL = "http://127.0.0.1:8000"
	// mirrorSum is the checksum that a plain mirror needs.
	mirrorSum = "INSTALL_KNARR_SHA256=$(cut -c-64 /srv/mirror/knarr-amd64.sha256) "
	// pods has one that notes its starts and its SIGTERM, and one that ignores it.
	pods = `{apiVersion: v1, kind: Pod, metadata: {name: polite}, spec: {volumes: [{name: v, hostPath: {path: /srv/notes}}], containers: [{name: c,
  image: "` + lab.ToolboxImage + `", imagePullPolicy: Never, volumeMounts: [{name: v, mountPath: /notes}], ports: [{containerPort: 8080, hostPort: 8081}],
  command: [sh, -c, "trap 'echo term >>/notes/log; exit' TERM; echo start >>/notes/log; httpd -f -p 8080 -h /www & wait"]}]}}
---
{apiVersion: v1, kind: Pod, metadata: {name: stubborn}, spec: {terminationGracePeriodSeconds: 5,
  volumes: [{name: v, persistentVolumeClaim: {claimName: data}}], containers: [{name: c, volumeMounts: [{name: v, mountPath: /data}],
  image: "` + lab.ToolboxImage + `", imagePullPolicy: Never, command: [sleep, "100000"]}]}}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}}`
)

// footprint leaves out what systemd, udev, kubectl and the package manager keep for themselves.
func footprint(machine *vm.Machine) []string {
	return strings.Split(machine.Run("sh", "-c", `find / /run -xdev \( -path /srv -o -path /tmp -o -path /run/systemd -o -path /run/udev -o -path /run/log -o -path /run/mount \
		-o -path /var/log/journal -o -path /var/lib/systemd -o -path /var/lib/apt -o -path /var/cache \
		-o -path /var/log/apt -o -path /var/log/dpkg.log -o -path /root/.kube -o -name 'systemd-private-*' \) -prune -o -print
		ip -br link; ip -4 -br address; ip route; nft list ruleset; cut -d' ' -f5 /proc/self/mountinfo; ls -d /sys/fs/cgroup/*.slice
		systemctl list-units --all --plain --no-legend 'knarr*' 'kube*' 'cri-*'`), "\n")
}

// without returns the lines of a that b lacks.
func without(a, b []string) []string {
	known := map[string]bool{}
	for _, line := range b {
		known[line] = true
	}
	return slices.DeleteFunc(slices.Clone(a), func(line string) bool { return known[line] })
}

func startMirror(t *testing.T, machine *vm.Machine) {
	for _, name := range []string{"install.sh", "knarr-amd64.gz", "knarr-amd64.sha256"} {
		machine.CopyIn(filepath.Join(releases.Dist(t), name), "/srv/mirror/"+name)
	}
	machine.Run("busybox", "httpd", "-p", "127.0.0.1:8000", "-h", "/srv/mirror")
}

func pipeInstaller(t *testing.T, machine *vm.Machine, arguments string) {
	t.Log(machine.Run("sh", "-c", "curl -fsS "+mirrorURL+"/install.sh | "+
		mirrorSum+"INSTALL_KNARR_ARTIFACT_URL="+mirrorURL+" sh -s - "+arguments))
}

func TestLifeOfAHost(t *testing.T) {
	machine := vm.Boot(t)
	startMirror(t, machine)
	before := footprint(machine)
	machine.Run("dpkg", "--purge", "nftables")

	pipeInstaller(t, machine, `--kubelet-arg='eviction-hard=nodefs.available<1%'`)
	machine.Run("nft", "--version")
	lab.AwaitOutput(t, machine, "systemctl show knarr -p Type -p ActiveState -p UnitFileState -p StatusText",
		"Type=notify", "=active", "=enabled", "=Ready")
	machine.CopyToolbox()
	machine.Run("mkdir", "/srv/notes")
	machine.WriteFile(lab.ManifestsDir+"/pods.yaml", pods)
	const works = "curl -sm 5 " + vm.IP + ":8081; kubectl exec polite -- nslookup kubernetes.default.svc.cluster.local; " +
		"kubectl exec stubborn -- echo alive"
	lab.AwaitOutput(t, machine, works, "polite\n", "10.43.0.1\n", "alive")
	lab.AwaitOutput(t, machine, "cat /proc/$(pidof -s pause)/cgroup", "0::/kubepods.slice/", "cri-containerd-")
	machine.Run("kubectl", "exec", "stubborn", "--", "sh", "-c", "echo kept >/data/note")
	machine.Run("systemctl", "restart", "knarr")

	machine.Reboot()
	lab.AwaitOutput(t, machine, works, "polite\n", "10.43.0.1\n", "alive")
	lab.AwaitOutput(t, machine, "kubectl exec stubborn -- cat /data/note; kubectl top node", "kept\n", "CPU(cores)")
	// CoreDNS is the third.
	lab.AwaitOutput(t, machine, "journalctl -b -1 -u knarr-pods", "stopped 3 pods")
	t.Log(machine.Run("journalctl", "-b", "-1", "-u", "knarr-pods", "-u", "knarr", "-n", "12"))
	if complaints := machine.TryRun("sh", "-c",
		"journalctl -b -1 -t systemd | grep -E 'timed out|Killing'").Stdout; complaints != "" ||
		strings.Contains(machine.Console(), "Waiting for process") {
		t.Errorf("the shutdown had to wait:\n%s\n%s", complaints, machine.Console())
	}

	next, version := releases.Next(t)
	machine.CopyContent(next, "/srv/next")
	t.Log(machine.Run("knarr", "upgrade", "/srv/next"))
	machine.WriteFile("/srv/broken", releases.Broken(version+"1", "echo out of cheese; exit 1"))
	started := time.Now()
	if result := machine.TryRun("knarr", "upgrade", "/srv/broken"); result.Code != 1 ||
		!strings.Contains(result.Stderr, version+" runs again: knarr exited: out of cheese") {
		t.Errorf("the broken upgrade: %v", result)
	}
	t.Logf("the broken upgrade was undone in %s", time.Since(started))
	lab.AwaitOutput(t, machine, works+"; kubectl get nodes; knarr status && echo healthy", "polite\n", "alive",
		version, "healthy")
	if notes := machine.Run("cat", "/srv/notes/log"); notes != "start\nterm\nstart" {
		t.Errorf("the pod should have been stopped by the reboot alone, but noted %q", notes)
	}

	t.Log(machine.Run("knarr-uninstall.sh", "--purge"))
	after := footprint(machine)
	if left, gone := without(after, before), without(before, after); len(left)+len(gone) > 0 {
		t.Errorf("left:\n%s\ngone:\n%s", strings.Join(left, "\n"), strings.Join(gone, "\n"))
	}
}

func TestInstallerAddsStrongSwanThroughSudo(t *testing.T) {
	machine := vm.Boot(t)
	startMirror(t, machine)
	machine.Run("dpkg", "--purge", "strongswan-charon", "strongswan-starter", "strongswan-swanctl",
		"libstrongswan-standard-plugins")
	machine.WriteFile("/etc/sudoers.d/nobody", "nobody ALL=(ALL) NOPASSWD: ALL\n")
	t.Log(machine.Run("runuser", "-u", "nobody", "--", "sh", "-c", "cd /; curl -fsS "+mirrorURL+"/install.sh | "+
		"K3S_TOKEN=hush-hush HTTPS_PROXY='http://a:$b%c@127.0.0.1:1' "+
		mirrorSum+"INSTALL_K3S_NAME=edge INSTALL_K3S_BIN_DIR='/opt/my 100% bin' INSTALL_K3S_ARTIFACT_URL="+mirrorURL+
		" sh -s - --flannel-backend=ipsec"))
	lab.AwaitOutput(t, machine, "cat /proc/$(pidof charon)/cgroup "+
		"/proc/$(systemctl show knarr-edge --value -p MainPID)/environ "+lab.DataDir+"/server/token",
		"knarr-edge.service", "HTTPS_PROXY=http://a:$b%c@127.0.0.1:1", "hush-hush")
	if strings.Contains(machine.Run("journalctl", "-b"), "hush-hush") {
		t.Error("the token is in the journal")
	}
	machine.Run("date", "--set=2001-01-01")
	lab.AwaitOutput(t, machine, "'/opt/my 100% bin/knarr' doctor", "FAIL  clock")
}
