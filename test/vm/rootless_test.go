//go:build vm

package vm_test

import (
	"fmt"
	"strings"
	"testing"

	"knarr/test/lab"
	"knarr/test/vm"
)

// user runs commands as one would after logging in.
type user struct {
	*vm.Machine
	name string
}

func (u user) TryRun(args ...string) lab.Result {
	return u.Machine.TryRun(append([]string{"runuser", "-u", u.name, "--", "env", "-C", "/home/" + u.name,
		"PATH=/usr/local/bin:/usr/bin:/bin"}, args...)...)
}

func (u user) succeeds(t *testing.T, command string) string {
	t.Helper()
	result := u.TryRun("sh", "-ec", command)
	if result.Err != nil {
		t.Fatal(result.Err, u.Machine.TryRun("journalctl", "-n", "80", "--no-pager", "-o", "cat",
			"_SYSTEMD_USER_UNIT=knarr.service").Output())
	}
	return strings.TrimSpace(result.Stdout)
}

// TestRootless has two users of one machine, each with an address: one runs a server, and the other an agent.
func TestRootless(t *testing.T) {
	const agentIP = "10.0.2.16"
	machine := vm.Boot(t)
	machine.CopyKnarr()
	machine.CopyContent([]byte(lab.ImageArchive(t, lab.ToolboxImage)), "/opt/toolbox.tar")
	machine.Run("sh", "-ec", "useradd -m one; useradd -m two; loginctl enable-linger one; "+
		"ip address add "+agentIP+"/24 dev eth0; mv /usr/bin/slirp4netns /opt")
	one, two := user{machine, "one"}, user{machine, "two"}
	lab.AwaitOutput(t, one, "knarr server --rootless", "install the slirp4netns package",
		"Delegate=cpu cpuset io memory pids", "modprobe br_netfilter")
	lab.AwaitOutput(t, two, "knarr server --rootless", "enable-linger")
	machine.WriteFile("/etc/systemd/system/user@.service.d/delegate.conf", "[Service]\nDelegate=cpu cpuset io memory pids\n")
	machine.Run("sh", "-ec", "mv /opt/slirp4netns /usr/bin; modprobe br_netfilter; systemctl daemon-reload; "+
		"systemctl restart user@1000; loginctl enable-linger two; systemctl start user@1001")
	const supply = "mkdir -p .rancher/knarr/agent/images; cp /opt/toolbox.tar .rancher/knarr/agent/images; "

	one.succeeds(t, supply+"knarr install --rootless --disable=metrics-server --flannel-external-ip "+
		"--bind-address="+vm.IP+" --node-external-ip="+vm.IP)
	one.succeeds(t, "test -s .kube/knarr.yaml; knarr kubectl create deployment web --image="+lab.ToolboxImage+
		"; knarr kubectl expose deployment web --type=LoadBalancer --port=80 --target-port=8080")
	lab.AwaitOutput(t, machine, "curl -sm5 "+vm.IP+":10080", "web-")
	lab.AwaitOutput(t, machine,
		"curl -sm5 "+vm.IP+":"+one.succeeds(t, "knarr kubectl get service web -o jsonpath={..nodePort}"), "web-")
	lab.AwaitOutput(t, one, "knarr status && knarr snapshot save && knarr crictl pods", "coredns")
	if users := machine.Run("sh", "-c",
		"ps -o user= -C knarr,httpd,rootlesskit | sort -u"); strings.Contains(users, "root") {
		t.Errorf("these users have processes of knarr's:\n%s", users)
	}

	// The agent is run by hand, outside any unit of its own.
	token := one.succeeds(t, "cat .rancher/knarr/server/agent-token")
	two.succeeds(t, supply+fmt.Sprintf("setsid -f knarr agent --rootless --node-name=two --server=https://%s:6443 "+
		"--token=%s --bind-address=%s --node-external-ip=%[3]s >log 2>&1", vm.IP, token, agentIP))
	lab.AwaitOutput(t, machine, "cat /home/two/log", lab.ReadyMessage)
	one.succeeds(t, `knarr kubectl run far --overrides='{"spec":{"nodeName":"two"}}' --image=`+lab.ToolboxImage)
	lab.AwaitOutput(t, one, "knarr kubectl exec far -- timeout 10 wget -qO- web", "web-")

	// An upgrade gives no other flag, and must keep those of the install.
	one.succeeds(t, "knarr install --rootless; grep -q bind-address .config/knarr/config.yaml.d/*")
	lab.AwaitOutput(t, machine, "curl -sm5 "+vm.IP+":10080", "web-")
	const own = ".rancher/knarr/data/notes"
	// Every kubectl of the user's shares .kube/cache.
	if left := one.succeeds(t, "touch "+own+"; knarr uninstall --purge >/dev/null; "+
		"find .rancher .kube .config .local ! -type d ! -path '.kube/cache/*'"); left != own {
		t.Errorf("the uninstall has left:\n%s", left)
	}
	machine.Run("test", "!", "-e", "/etc/rancher", "-a", "!", "-e", "/var/lib/kubelet")
}
