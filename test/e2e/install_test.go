//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"knarr/test/lab"
	"knarr/test/releases"
)

const awkwardToken = `a *<%n $HOME "b" 'c' \d ` + "`id`"

const (
	likeAlpine     = "ulimit -n 4096; ulimit -Sn 1024; "
	rhelSecurePath = "/sbin:/bin:/usr/sbin:/usr/bin"
)

// installation is a server and an agent that the installer has set up.
type installation struct {
	network       *lab.Lab
	mirror        *http.ServeMux
	server, agent *lab.Host
	// blank has the footprints from before knarr.
	blank map[*lab.Host]string
	// pods has one on each node.
	pods []*lab.Pod
}

func TestInstall(t *testing.T) {
	t.Parallel()
	network := lab.New(t)
	c := &installation{network: network, mirror: serveMirror(t, network), server: blankHost(t, network, "server"),
		agent: blankHost(t, network, "agent")}
	c.blank = map[*lab.Host]string{c.server: footprint(c.server), c.agent: footprint(c.agent)}
	for _, step := range []subtest[*installation]{
		{"refusals change nothing", testInstallRefusals},
		{"arguments are saved byte for byte", testFirstInstall},
		{"running it again", testInstallAgain},
		{"others' files stay", testOthersFilesStay},
		{"the join line", testJoinLine},
		{"status", testStatus},
		{"the support bundle", testBundle},
		{"upgrades that are refused", testUpgradeRefusals},
		{"broken upgrades go back", testBrokenUpgrade},
		{"upgrade and rollback", testUpgradeAndRollback},
		{"stop-pods", testStopPods},
		{"a reinstall finds the same cluster", testUninstallKeepsData},
		{"purge", testPurge},
	} {
		// Each step builds on the one before.
		if !t.Run(step.name, func(t *testing.T) { step.run(t, c) }) {
			return
		}
	}
}

func testInstallRefusals(t *testing.T, c *installation) {
	for wanted, variables := range map[string][]string{
		"install from a local file":   {"INSTALL_KNARR_ARTIFACT_URL="},
		"does not match its checksum": {"INSTALL_KNARR_SHA256=" + strings.Repeat("0", 64)},
		"cannot be trusted":           {"INSTALL_KNARR_SHA256="},
		"cannot download and unpack":  {"INSTALL_KNARR_ARTIFACT_URL=http://" + lab.GatewayIP + "/absent"},
		"not on armv7l":               {"ARCH=armv7l"},
		"there is no program at":      {"INSTALL_K3S_SKIP_DOWNLOAD=true"},
	} {
		assertRefused(t, pipeInstaller(c.server, variables), wanted)
	}

	// The rest needs no new download each time.
	c.server.Run("sh", "-c", "curl -fsS "+mirrorURL+"/knarr-$(dpkg --print-architecture).gz | gzip -d >/root/knarr && "+
		"chmod 755 /root/knarr")
	c.server.Run("ip", "route", "add", "10.50.3.0/24", "via", lab.GatewayIP)
	c.server.Listen("tcp", ":7443")
	for wanted, command := range map[string]string{
		"did you mean --node-name":           "/root/knarr install --node-nam=x",
		"must be server, agent or a flag":    "/root/knarr install sever",
		"an agent needs the token":           "K3S_URL=https://192.0.2.9:6443 /root/knarr install",
		"has no channels":                    "INSTALL_K3S_CHANNEL=latest /root/knarr install",
		"is v1.20.0+k3s1, but this is":       "INSTALL_K3S_VERSION=v1.20.0+k3s1 /root/knarr install",
		"INSTALL_K3S_SKIP_STARTS is not":     "INSTALL_K3S_SKIP_STARTS=true /root/knarr install",
		"overlaps the route to 10.50.3.0/24": "/root/knarr install --cluster-cidr=10.50.0.0/16",
		"in use: 7443/tcp":                   "/root/knarr install --https-listen-port=7443",
		"neither systemd nor OpenRC": "unshare -m sh -c 'mount -t tmpfs none /usr/sbin; " +
			"mount -t tmpfs none /usr/bin; /root/knarr install'",
		"needs root, and this host has neither s": "cp /root/knarr /tmp; " +
			"setpriv --reuid=65534 env PATH=/none /tmp/knarr install; code=$?; rm /tmp/knarr; exit $code",
	} {
		assertRefused(t, c.server.TryRun("sh", "-c", command), wanted)
	}
	c.server.Run("sh", "-c", "rm /root/knarr; ip route delete 10.50.3.0/24")

	script, err := os.ReadFile(filepath.Join(releases.Dist(t), "install.sh"))
	if err != nil {
		t.Fatal(err)
	}
	for cut := len(script) - 2; cut > 0; cut -= 97 {
		result := c.server.RunCommand(lab.Command{Args: []string{"sh"}, Stdin: string(script[:cut]),
			Env: []string{"INSTALL_KNARR_ARTIFACT_URL=" + mirrorURL}})
		assertEqual(t, fmt.Sprint("the output of the first bytes, ", cut), result.Stdout, "")
	}
	assertSameLines(t, footprint(c.server), c.blank[c.server])
}

func testFirstInstall(t *testing.T, c *installation) {
	c.server.PrepareNode(lab.DataDir)
	// With busybox, and with wget for want of curl.
	c.server.Run("sh", "-c", "mkdir /tmp/busybox && busybox --install -s /tmp/busybox")
	result := c.server.RunCommand(lab.Command{
		Args: []string{"sh", "-c", likeAlpine + `umask 077; export INSTALL_K3S_SHA256="$(wget -qO- ` + mirrorURL +
			`/knarr-` + runtime.GOARCH + `.sha256)"; wget -qO- ` + mirrorURL + `/install.sh | sh -s - "$@"`,
			"sh", "--kubelet-arg", "eviction-hard=memory.available<1Mi,nodefs.available<0%", "--tls-san=*.a.test"},
		Env: []string{
			"PATH=/tmp/busybox", "INSTALL_K3S_ARTIFACT_URL=" + mirrorURL, "K3S_TOKEN=" + awkwardToken,
			`INSTALL_K3S_EXEC=server --node-label 'a=b' --kube-apiserver-arg="service-account-issuer=$a b*"`,
			`no_proxy=$x "y"`,
		},
	})
	output := assertSucceeded(t, result, "Setting up the openrc service knarr", "node server is Ready",
		"kubectl get nodes", "knarr token join")
	for _, command := range regexp.MustCompile(`(?m)^  sudo (.*)`).FindAllStringSubmatch(output, -1) {
		c.server.Run("env", "PATH="+rhelSecurePath, "sh", "-c", command[1])
	}
	assertEqual(t, "the directories' modes", c.server.Run("stat", "-c", "%a", "/etc/rancher", "/etc/rancher/knarr"),
		"755\n755")
	c.server.Remove("/tmp/busybox")
	assertContains(t, c.server.Run("kubectl", "get", "nodes", "--show-labels"), " Ready ", "a=b")
	assertEqual(t, "the token", secretOf(c.server, "token"), awkwardToken)
	assertContains(t, c.server.ReadFile(dropIn), `"eviction-hard=memory.available<1Mi,nodefs.available<0%"`,
		`"*.a.test"`, `"service-account-issuer=$a b*"`)
	assertContains(t, c.server.Run("sh", "-c", "cat /proc/$(cut -d, -f1 /run/knarr/state.json | cut -d: -f2)/environ"),
		`no_proxy=$x "y"`+"\x00")
	assertEqual(t, "modes", c.server.Run("stat", "-c", "%a", dropIn, "/etc/rancher/knarr/knarr.env", "/var/log/knarr.log"),
		"600\n600\n600")
	assertLacks(t, output+c.server.ReadFile("/var/log/knarr.log")+c.server.ReadFile("/etc/init.d/knarr"), "$HOME")
	assertContains(t, c.server.Run("rc-update", "show"), "knarr")
	c.pods = append(c.pods, c.server.RunPod("on-server"))
	// A host without CAP_SYS_RESOURCE cannot raise the limit.
	allowed := c.server.Run("sh", "-c", likeAlpine+"ulimit -n 1048576; ulimit -Hn")
	assertEqual(t, "a pod's limit on open files", c.pods[0].Exec("sh", "-c", "ulimit -n"), allowed)
}

func testInstallAgain(t *testing.T, c *installation) {
	run, saved, container := runOf(c.server), c.server.ReadFile(dropIn), containerOf(t, c.pods[0])
	assertLacks(t, assertSucceeded(t, pipeInstaller(c.server, nil), "not restarted"), "Downloading")
	assertEqual(t, "the run", runOf(c.server), run)
	assertEqual(t, "the drop-in", c.server.ReadFile(dropIn), saved)
	assertRefused(t, pipeInstaller(c.server, nil, "agent"), "set up as a server")

	assertRefused(t, pipeInstaller(c.server, nil, "--kubelet-arg=no-such-flag=1"), "runs with the earlier ones again",
		"no-such-flag")
	assertEqual(t, "the drop-in", c.server.ReadFile(dropIn), saved)

	assertSucceeded(t, pipeInstaller(c.server, nil, "--tls-san=b.test", "--unset", "node-label"),
		"No longer set: node-label, tls-san=*.a.test\n", "is Ready")
	assertContains(t, c.server.ReadFile(dropIn), "b.test", "$HOME", "eviction-hard", "service-account-issuer")
	assertLacks(t, c.server.ReadFile(dropIn), "a.test", "a=b")
	awaitKubectl(t, c.server, "get --raw /api/v1/nodes/server/proxy/configz", `"nodefs.available":"0%"`)
	assertSucceeded(t, pipeInstaller(c.server, nil, "--tls-san=b.test", "--unset", "node-label"), "not restarted")

	c.server.WriteFile(configFile, "tls-san: [c.test]\n")
	assertContains(t, c.server.Run("knarr", "status"), "differs from the one", "rc-service knarr restart")
	assertSucceeded(t, pipeInstaller(c.server, nil), "is Ready")
	assertContains(t, fmt.Sprint(certificateIn(t, c.server, tlsDir+"/serving-kube-apiserver.crt").DNSNames),
		"b.test", "c.test")
	assertSucceeded(t, pipeInstaller(c.server, []string{"INSTALL_K3S_FORCE_RESTART=true"}), "is Ready")
	assertEqual(t, "the container", containerOf(t, c.pods[0]), container)
}

func testJoinLine(t *testing.T, c *installation) {
	line := c.server.Run("knarr", "token", "join")
	assertEqual(t, "lines", strings.Count(line, "\n"), 0)
	pins := regexp.MustCompile(`sha256//[^ ]+`)
	assertContains(t,
		c.agent.TryRun("sh", "-c", pins.ReplaceAllString(line, "sha256//"+strings.Repeat("A", 43)+"=")).Output(),
		"does not match pinned")
	assertRefused(t, c.agent.TryRun("sh", "-c", strings.Replace(line, "::", "::x", 1)), "401")
	assertRefused(t, c.agent.TryRun("sh", "-c", strings.Replace(line, "KNARR_URL",
		"ARCH=$(uname -m | sed 's/x86_64/arm64/;s/aarch64/amd64/') KNARR_URL", 1)), "404", "this architecture")
	assertRefused(t, pipeInstaller(c.agent, []string{"K3S_URL=" + c.server.ServerURL(), "K3S_TOKEN=wrong"}),
		"the token is wrong", "nothing was changed")
	assertSameLines(t, footprint(c.agent), c.blank[c.agent])

	c.agent.PrepareNode(lab.DataDir)
	assertSucceeded(t, c.agent.TryRun("sh", "-c", line), "service knarr-agent", "the node agent has joined",
		"sudo /usr/local/bin/knarr status")
	assertEqual(t, "the binary", c.agent.Run("sha256sum", "/usr/local/bin/knarr"),
		c.server.Run("sha256sum", "/usr/local/bin/knarr"))
	c.pods = append(c.pods, c.server.RunPod("on-agent", lab.OnNode("agent")))
	awaitPage(t, c.pods[0], c.pods[1].URL("/"), "on-agent")
	assertSucceeded(t, pipeInstaller(c.agent, nil), "as an agent", "not restarted")
}

func TestDebPackage(t *testing.T) {
	t.Parallel()
	network := lab.New(t)
	serveMirror(t, network)
	host := blankHost(t, network, "server")
	// The lab gives a host no package database, so nft is there without dpkg knowing.
	host.Run("sh", "-c", "mkdir -p /var/lib/dpkg/info /var/lib/dpkg/updates && touch /var/lib/dpkg/status && "+
		"curl -fsSo /root/knarr.deb "+mirrorURL+"/knarr-$(dpkg --print-architecture).deb")
	assertContains(t, host.Run("dpkg", "--force-depends", "-i", "/root/knarr.deb"), "sudo knarr install")
	assertEqual(t, "dependencies", host.Run("dpkg-query", "-Wf", "${Depends}", "knarr"), "nftables")
	host.PrepareNode(lab.DataDir)
	host.Run("knarr", "install")
	assertContains(t, host.ReadFile("/etc/init.d/knarr"), "command=/usr/bin/knarr")
	pod := host.RunPod("web")
	container := containerOf(t, pod)

	next, version := releases.Next(t)
	host.Run("dpkg-deb", "-R", "/root/knarr.deb", "/root/next")
	host.WriteFile("/root/next/usr/bin/knarr", string(next))
	host.Run("sh", "-c", "chmod 755 /root/next/usr/bin/knarr && dpkg-deb -Znone -b /root/next /root/next.deb")
	assertContains(t, host.Run("dpkg", "--force-depends", "-i", "/root/next.deb"), "Saving v1.", version+" is running")
	awaitKubectl(t, host, "get nodes", version)
	assertEqual(t, "the container", containerOf(t, pod), container)

	host.Run("dpkg", "-r", "knarr")
	assertEqual(t, "processes", fmt.Sprint(host.FindProcesses("knarr"), host.FindProcesses("shim")), "[] []")
	assertEqual(t, "what is left", host.TryRun("ls", "-d", "/usr/bin/knarr", "/etc/init.d/knarr",
		"/usr/local/bin/kubectl", database).Stdout, database+"\n")
}
