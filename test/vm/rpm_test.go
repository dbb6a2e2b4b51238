//go:build vm

package vm_test

import (
	"path/filepath"
	"strings"
	"testing"

	"knarr/test/lab"
	"knarr/test/releases"
	"knarr/test/vm"
)

// TestRPMPackage uses Debian's rpm, whose database does not know of the nftables that is there.
func TestRPMPackage(t *testing.T) {
	machine := vm.Boot(t)
	machine.CopyIn(filepath.Join(releases.Dist(t), "knarr-amd64.rpm"), "/srv/knarr.rpm")
	if refusal := machine.TryRun("rpm", "--install", "/srv/knarr.rpm"); !strings.Contains(refusal.Stderr, "nftables is needed") {
		t.Errorf("the package should ask for nftables: %v", refusal)
	}
	if said := machine.Run("rpm", "--install", "--nodeps", "/srv/knarr.rpm"); !strings.Contains(said, "sudo knarr install") {
		t.Errorf("the package should name the next step, but said %q", said)
	}
	machine.Run("rpm", "--verify", "--nodeps", "knarr")
	machine.Run("knarr", "install")
	const dns = "kubectl get pods -n kube-system -l k8s-app=kube-dns"
	lab.AwaitOutput(t, machine, dns, "1/1")
	process := machine.Run("pidof", "pause")

	// As in an upgrade, rpm runs the old package's removal script after the new one's install script.
	machine.Run("rpm", "--reinstall", "--nodeps", "/srv/knarr.rpm")
	lab.AwaitOutput(t, machine, "systemctl show knarr -p ActiveState -p ExecStart; "+dns, "=active", "/usr/bin/knarr", "1/1")
	if now := machine.Run("pidof", "pause"); now != process {
		t.Errorf("the pod's process was %s, and is now %s", process, now)
	}

	machine.Run("rpm", "--erase", "knarr")
	const database = lab.DataDir + "/server/db/state.db"
	if left := machine.TryRun("sh", "-c", "pidof knarr pause; ls -d /usr/bin/knarr /etc/systemd/system/knarr* "+
		"/usr/local/bin/kubectl "+database).Stdout; left != database+"\n" {
		t.Errorf("only the data should stay, but there is:\n%s", left)
	}
}
