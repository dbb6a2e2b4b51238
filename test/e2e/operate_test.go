//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"knarr/test/lab"
)

func testStatus(t *testing.T, c *installation) {
	text := awaitOutput(t, c.server.TryRun, []string{"knarr", "status"}, "control-plane, containerd, node",
		"2 of 2 Ready", "4 of 4 Ready", "SQLite, ", "expires first")
	t.Log("\n" + text)
	assertLacks(t, text, "\x1b")
	assertContains(t, c.server.Run("script", "-qec", "knarr status", "/dev/null"), "\x1b[32mok")
	assertContains(t, c.agent.Run("knarr", "status"), "agent v1.", "2 of 2 Ready")

	c.server.WriteManifest("bad.yaml", "kind: [")
	awaitCommand(t, c.server, "knarr status; echo code $?",
		[]string{"bad is Failed", "correct " + lab.ManifestsDir + "/bad.yaml", "code 2"})
	c.server.Remove(lab.ManifestsDir + "/bad.yaml")

	// The API hangs.
	controlPlane := childOf(t, c.server, "control-plane").PID
	c.server.Signal(controlPlane, syscall.SIGSTOP)
	report, code := statusReport(t, c.server)
	c.server.Signal(controlPlane, syscall.SIGKILL)
	assertEqual(t, "the exit code", code, 2)
	assertContains(t, fmt.Sprint(report), "API failure it does not answer", "tail /var/log/knarr.log", "datastore ok",
		"certificates ok")
	awaitOutput(t, c.server.TryRun, []string{"knarr", "status"}, "control-plane is up, but ended 1 times")

	c.agent.Run("rc-service", "knarr-agent", "stop")
	report, code = statusReport(t, c.agent)
	assertEqual(t, "the exit code", code, 3)
	assertContains(t, fmt.Sprint(report), "rc-service knarr-agent start")
	assertSucceeded(t, c.agent.TryRun("knarr", "install"), "has joined")
}

func testBundle(t *testing.T, c *installation) {
	c.server.Kubectl("create", "secret", "generic", "s", "--from-literal=k=hush-one")
	leaks := []string{awkwardToken, c.server.AgentToken(), "https://me:hush-two@proxy.test",
		`password=hush-three {"token":"hush-four"} api_key: hush-five`}
	c.server.Run("sh", "-c", `printf '%s\n' "$@" >>/var/log/knarr.log`, "sh", strings.Join(leaks, "\n"))
	assertContains(t, c.server.TryRun("knarr", "doctor", "--bundle").Output(), "Wrote knarr-bundle-")
	bundle := c.server.Run("sh", "-c", "stat -c mode=%a knarr-bundle-*; tar -xzOf knarr-bundle-* && rm knarr-bundle-*")
	assertContains(t, bundle, "mode=600", "knarr is ready", "on-agent", "table inet knarr-pods", `"topic": "cgroups"`,
		"proxy.test")
	for _, secret := range []string{"hush", "$HOME", secretOf(c.server, "agent-token"),
		strings.TrimSpace(c.server.ReadFile("/etc/rancher/node/password")), "PRIVATE KEY"} {
		assertEqual(t, "the bundle has "+secret, strings.Contains(bundle, secret), false)
	}
}

func TestDoctor(t *testing.T) {
	t.Parallel()
	host := lab.New(t).Host("server")
	before := footprint(host)
	assertContains(t, host.Run("knarr", "check-config"), "all free", "no k3s, RKE2", "none overlaps")
	assertSameLines(t, footprint(host), before)

	host.WriteFile(configFile, "https-listen-port: 7443\nnode-nam: x\n")
	host.Listen("tcp", ":7443")
	host.ListenPacket("udp", ":8472")
	host.WriteFile("/etc/ufw/ufw.conf", "ENABLED=yes\n")
	host.WriteFile("/etc/ufw/user.rules", "-A ufw-user-input -s 10.43.0.0/16 -j ACCEPT\n")
	host.WriteFile("/usr/local/bin/firewall-cmd", "#!/bin/sh\n[ \"$1\" = --state ]\n")
	host.Run("sh", "-c",
		`chmod 755 /usr/local/bin/firewall-cmd; iptables -P FORWARD DROP; ip address add 10.42.7.1/24 dev eth0
		ip route add 10.0.0.0/8 via `+lab.GatewayIP+`; mkdir -p /var/lib/rancher/agent; mount -t tmpfs -o size=10m none /var/lib/rancher/agent; cp /bin/sleep /root/k3s-server`)
	host.Start("/root/k3s-server", "600")
	awaitCommand(t, host, "knarr doctor; echo code $?", []string{
		"code 2", "config.yaml:2", "in use: 7443/tcp,8472/udp", "k3s runs on this host", "k3s-killall.sh", "FAIL  disk",
		"ufw allow 7443/tcp", "ufw allow from 192.0.2.0/24 to any port 8472 proto udp", "ufw allow from 10.42.0.0/16",
		"firewall-cmd --permanent --zone=trusted --add-source=10.43.0.0/16", "iptables -A FORWARD -s 10.42.0.0/16 -j ACCEPT",
		"FAIL  routes        --cluster-cidr 10.42.0.0/16 overlaps the route to 10.42.7.0/24 on eth0",
		"warn  routes        --service-cidr",
	}, "ufw allow from 10.43")

	host.WriteFile("/root/k3s/server/db/state.db", "k3s's")
	host.Remove(configFile)
	assertRefused(t, host.TryRun("knarr", "doctor", "--data-dir=/root/k3s"), "another program's")
	assertRefused(t, host.TryRun("knarr", "server", "--data-dir=/root/k3s"), "another program's")
	assertEqual(t, "k3s's directory", host.Run("ls", "/root/k3s", "/root/k3s/server"),
		"/root/k3s:\nserver\n\n/root/k3s/server:\ndb")
	host.WriteFile("/root/old/server/format", "1")
	host.WriteFile("/root/old/server/version", "v1.30.0+knarr1")
	assertRefused(t, host.TryRun("knarr", "server", "--data-dir=/root/old"), "more than one minor version")

	// What a Raspberry Pi shows of itself.
	host.WriteFile("/root/pi/cgroup/cgroup.controllers", "cpuset cpu io pids\n")
	host.WriteFile("/root/pi/boot/firmware/cmdline.txt", "console=tty1 rootwait\n")
	awaitCommand(t, host, "unshare -m sh -c 'mount --bind /root/pi/cgroup /sys/fs/cgroup && "+
		"mount --bind /root/pi/boot /boot && knarr doctor'",
		[]string{"controllers are off: memory", "cgroup_memory=1 cgroup_enable=memory", "/boot/firmware/cmdline.txt"})
}
