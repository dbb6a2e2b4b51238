//go:build e2e

package e2e

import (
	"testing"

	"knarr/test/lab"
)

func TestCommandLine(t *testing.T) {
	t.Parallel()
	host := lab.New(t).Host("server")
	assertContains(t, host.Run("knarr", "--version"), "knarr version v1.", "+knarr", "\ngo version go1.")
	assertContains(t, host.Run("knarr", "server", "--help"), "--cluster-cidr", "KNARR_TOKEN")
	assertContains(t, host.Run("bash", "-c",
		`source <(knarr completion bash); COMP_LINE='knarr server --cluster-c' COMP_POINT=24 COMP_WORDS=(knarr server --cluster-c) COMP_CWORD=2
		$(complete -p knarr | sed 's/.*-F \([^ ]*\).*/\1/'); echo "${COMPREPLY[@]}"`), "--cluster-cidr")
	assertContains(t, host.Run("knarr", "licenses"), "k8s.io/kubernetes", "github.com/opencontainers/runc")
	assertRefused(t, host.TryRun("ldd", "/usr/local/bin/knarr"), "not a dynamic executable")
	assertRefused(t, host.TryRun("knarr", "sevrer"), `no command "sevrer"`)
	assertRefused(t, host.TryRun("setpriv", "--reuid=65534", "knarr", "server"), "needs root")
}

func TestSettingsTakeEffect(t *testing.T) {
	t.Parallel()
	const dataDir = "/var/lib/my data?#%"
	host := lab.New(t).Host("host", lab.Env("K3S_NODE_NAME=from-environment", "KNARR_KUBECONFIG_OUTPUT=/root/admin.yaml"))
	host.WriteFile(configFile, `data-dir: "`+dataDir+`"
write-kubeconfig-mode: 0640
write-kubeconfig-group: 1234
cluster-domain: replaced.test
cluster-cidr: 10.60.0.0/16
service-cidr: 10.61.0.0/16
cluster-dns: 10.61.0.53
service-node-port-range: 20000-20010
https-listen-port: 7443
tls-san: [api.example.test]
kubelet-arg: [max-pods=42, config=/root/kubelet.yaml]
kube-apiserver-arg: [replaced-by-the-drop-in]
kube-controller-manager-arg: node-cidr-mask-size=25
kube-scheduler-arg: secure-port=10359
kube-proxy-arg: metrics-bind-address=127.0.0.1:10349
`)
	writeDisplacingArguments(host, dataDir)
	host.WriteFile(configFile+".d/10-more.yaml", "cluster-domain: corp.test\n"+
		"kube-apiserver-arg: [runtime-config=autoscaling/v2=false, feature-gates=NativeHistograms=true]\n"+
		"kubelet-arg+: [node-labels=tier=test]\n")
	const kubeletHeader = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n"
	host.WriteFile("/root/kubelet.yaml", kubeletHeader+"containerLogMaxFiles: 7\n")
	host.WriteFile(dataDir+"/agent/etc/kubelet.conf.d/30-own.conf",
		kubeletHeader+"maxPods: 1\ncontainerLogMaxSize: 3Mi\nmaxPodz: 2\n")
	host.WriteFile(dataDir+"/server/manifests/web.yaml", webManifest("web"))
	const usersKubeconfig = "kind: Config\nclusters: [{name: production, cluster: {server: https://production.test}}]\n"
	host.WriteFile("/root/admin.yaml", usersKubeconfig)
	host.WriteFile(dataDir+"/data/previous/report", "")
	host.WriteFile(dataDir+"/storage/film", "")
	host.PrepareNode(dataDir)
	server := host.Start("knarr", "server", "--token", "on-the-command-line", "--debug").WaitReady()

	client := host.RunPod("client")
	awaitPage(t, client, "http://web.default.svc.corp.test", "web-")
	assertContains(t, client.Exec("cat", "/etc/resolv.conf"), "10.61.0.53")
	assertEqual(t, "kubeconfig", host.Run("stat", "-c", "%a %g", "/root/admin.yaml"), "640 1234")
	host.Kubectl("--server", "https://"+host.IP+":7443", "--tls-server-name", "api.example.test", "get", "nodes")
	assertEqual(t, "node", host.Kubectl("get", "nodes", "-l", "tier=test", "-o", "jsonpath={..metadata.name} {..podCIDR}"),
		"from-environment 10.60.0.0/25")
	assertContains(t, host.Kubectl("get", "--raw", "/api/v1/nodes/from-environment/proxy/configz"),
		`"maxPods":42`, `"containerLogMaxFiles":7`, `"containerLogMaxSize":"3Mi"`)
	assertLacks(t, host.Kubectl("api-versions"), "autoscaling/v2")
	assertEqual(t, "native histograms", nativeHistogramsGate(host), "1")
	assertContains(t, host.Run("ss", "-Hltn"), ":10359", ":10349")
	assertRefused(t, host.TryKubectl("create", "service", "nodeport", "np", "--tcp=80", "--node-port=30000"), "20000-20010")

	t.Run("arguments displace defaults", func(t *testing.T) { testDisplacedDefaults(t, host.For(t)) })

	assertContains(t, server.Log(), "30-own.conf: the kubelet ignores", "kube-apiserver: ", "kubelet: ", "containerd: ",
		"kube-scheduler: ")
	assertLacks(t, server.Log()+host.Run("ps", "-eo", "args"), "on-the-command-line")

	assertContains(t, server.Log(), "kept as /root/admin.yaml.before-knarr")
	host.Run("knarr", "uninstall", "--purge")
	assertEqual(t, "the user's kubeconfig", host.ReadFile("/root/admin.yaml"), usersKubeconfig)
	assertEqual(t, "what the purge has left",
		host.Run("sh", "-c", `find "$1" ! -type d -printf '%P\n' | sort`, "sh", dataDir),
		"data/previous/report\nstorage/film")
}

func TestServerWithoutFlannelOrCoreDNS(t *testing.T) {
	t.Parallel()
	host := lab.New(t).Host("server")
	assertRefused(t, host.TryRun("knarr", "server", "--kube-scheduler-arg=no-such-flag"), "no-such-flag",
		"--kube-scheduler-arg")
	assertRefused(t, host.TryRun("knarr", "server", "--write-kubeconfig=/root"), "/root is a directory")
	host.Run("ln", "-s", "/dev/null", "/root/nowhere")
	server := host.StartServer("--write-kubeconfig=/root/nowhere", "--flannel-backend=none",
		"--disable=coredns,metrics-server", "--advertise-address=192.0.2.50", "--advertise-port=443").WaitReady()
	assertContains(t, server.Log(), "/etc/cni/net.d", "the kubeconfig is "+lab.KubeconfigPath)
	host.Run("test", "-c", "/root/nowhere")
	assertContains(t, host.Kubectl("get", "nodes"), "NotReady")
	awaitKubectl(t, host, "get endpointslices kubernetes -o jsonpath={..addresses[0]}:{..port}", "192.0.2.50:443")

	host.WriteFile("/etc/cni/net.d/own.conflist", `{"name": "own", "cniVersion": "1.0.0", "plugins": [
		{"type": "bridge", "bridge": "own0", "isDefaultGateway": true, "ipam": {"type": "host-local", "subnet": "10.99.0.0/24"}}]}`)
	assertContains(t, host.RunPod("client").IP(), "10.99.0.")
	assertLacks(t, host.Run("ip", "link"), "flannel")
	assertEqual(t, "add-ons", host.Kubectl("get", "deployments", "-A", "-o", "name"), "")
	assertEqual(t, "native histograms", nativeHistogramsGate(host), "0")
}

func nativeHistogramsGate(host *lab.Host) string {
	return host.Run("sh", "-c", `knarr kubectl get --raw /metrics | `+
		`awk '/^kubernetes_feature_enabled.name="NativeHistograms"/ {print $2}'`)
}
