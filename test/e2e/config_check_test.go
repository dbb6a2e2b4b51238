//go:build e2e

package e2e

import (
	"testing"

	"knarr/test/lab"
)

func TestConfigCheck(t *testing.T) {
	t.Parallel()
	host := lab.New(t).Host("server")
	t.Run("a first start refuses the same", func(t *testing.T) { testCheckAndFirstStartAgree(t, host.For(t)) })

	host.WriteFile(configFile, "etcd-expose-metrics: true\ndisable: [coredns, metrics-server]\n"+
		"kubelet-arg: config=/root/kubelet.yaml\n")
	const flowStyle = "{apiVersion: kubelet.config.k8s.io/v1beta1, kind: KubeletConfiguration, "
	host.WriteFile("/root/kubelet.yaml", flowStyle+"maxPods: 1, containerLogMaxFiles: 7}")
	host.WriteFile(lab.DataDir+"/agent/etc/kubelet.conf.d/30-own.conf", "\ufeff"+flowStyle+"maxPods: 42}")
	assertContains(t, host.Run("knarr", "config", "check"), "is valid")
	server := host.StartServer().WaitReady()
	assertContains(t, host.Kubectl("get", "--raw", "/api/v1/nodes/server/proxy/configz"), `"maxPods":42`,
		`"containerLogMaxFiles":7`)
	t.Run("SQLite's metrics", func(t *testing.T) { testSQLiteMetrics(t, host.For(t)) })
	server.Stop()

	assertContains(t, host.StartServer("--disable=traefic").WaitReady().Log(),
		`warning: --disable: no add-on or manifest is named "traefic"`)
}

// testCheckAndFirstStartAgree needs a host on which knarr has never run, and leaves it so.
func testCheckAndFirstStartAgree(t *testing.T, host *lab.Host) {
	host.WriteFile("/root/token", "K3S_TOKEN=very-private\n")
	host.WriteFile(registriesFile, "configs:\n  a.test:\n    auth:\n      username: me\n"+
		"      password: very-private\u00a0\n")
	host.WriteFile(configFile, `disable: traefic
token-file: /root/token
kubelet-arg: max-podz=9
kube-proxy-arg:
  - v=1
    - proxy-mode=iptables
kube-apiserver-arg: event-ttl=1m
kube-controller-manager-arg: feature-gates=NoSuchGate=true
kube-scheduler-arg: v=1
`)
	for _, command := range [][]string{{"knarr", "config", "check"}, {"knarr", "server"}} {
		result := host.TryRun(command...)
		assertRefused(t, result, "has 6 problems", `config.yaml:1: disable: no add-on or manifest is named "traefic"`,
			`/root/token: token: "K3S_TOKEN="`, "config.yaml:3: kubelet-arg: unknown flag: --max-podz",
			"config.yaml:5: kube-proxy-arg: proxy-mode has become part of the value of v",
			"config.yaml:8: kube-controller-manager-arg: unrecognized feature gate", "registries.yaml:5: the password")
		assertLacks(t, result.Stdout+result.Stderr, "very-private")
	}
	host.Run("test", "!", "-e", lab.DataDir+"/server/format")
	host.Remove(registriesFile)

	host.WriteFile(configFile, "server: https://"+host.IP+":6443\ntoken: abc\n")
	assertRefused(t, host.TryRun("knarr", "install"), "config.yaml:1 names a server to join", "knarr install agent",
		"knarr install server")
	host.Remove(configFile)
}

func testSQLiteMetrics(t *testing.T, host *lab.Host) {
	page := host.Run("curl", "-fsS", "http://"+host.IP+":2381/metrics")
	assertContains(t, page, `knarr_datastore_size_bytes{kind="SQLite"}`, "etcd_request_duration_seconds_count")
	assertLacks(t, page, "apiserver_request_total", "knarr_addon_state")
}
