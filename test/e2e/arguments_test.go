//go:build e2e

package e2e

import (
	"testing"

	"knarr/test/lab"
)

const apiConfigHeader = "apiVersion: apiserver.config.k8s.io/v1\nkind: "

// writeDisplacingArguments gives each daemon arguments that it would refuse beside knarr's own, or that hide them.
func writeDisplacingArguments(host *lab.Host, dataDir string) {
	host.WriteFile("/root/authn.yaml",
		apiConfigHeader+"AuthenticationConfiguration\nanonymous: {enabled: true, conditions: [{path: /readyz}]}\n")
	host.WriteFile("/root/authz.yaml", apiConfigHeader+"AuthorizationConfiguration\n"+
		"authorizers: [{type: Node, name: node}, {type: RBAC, name: rbac}]\n")
	host.WriteFile("/root/scheduler.yaml", "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\n"+
		"profiles: [{schedulerName: default-scheduler}, {schedulerName: second}]\n")
	host.WriteFile("/root/proxy.yaml", "apiVersion: kubeproxy.config.k8s.io/v1alpha1\nkind: KubeProxyConfiguration\n"+
		"mode: ''\nhealthzBindAddress: 127.0.0.1:10356\n")
	host.WriteFile(configFile+".d/90-displacing.yaml",
		`kube-apiserver-arg+: [authentication-config=/root/authn.yaml, authorization-config=/root/authz.yaml]
kube-controller-manager-arg+:
  - "cluster-signing-cert-file=`+dataDir+`/server/tls/client-ca.crt"
  - "cluster-signing-key-file=`+dataDir+`/server/tls/client-ca.key"
kube-scheduler-arg+: [config=/root/scheduler.yaml]
kube-proxy-arg+: [config=/root/proxy.yaml]
`)
}

func anonymousStatus(host *lab.Host, url string) string {
	return host.Run("curl", "-sko", "/dev/null", "-w", "%{http_code}", url)
}

func testDisplacedDefaults(t *testing.T, host *lab.Host) {
	assertEqual(t, "the open path", anonymousStatus(host, "https://127.0.0.1:7443/readyz"), "200")
	assertEqual(t, "another path", anonymousStatus(host, "https://127.0.0.1:7443/version"), "401")
	assertContains(t, host.Kubectl("get", "--raw", "/metrics"),
		"apiserver_authorization_config_controller_last_config_info{")
	host.Kubectl("run", "second", "--image="+lab.ToolboxImage, `--overrides={"spec": {"schedulerName": "second"}}`)
	awaitKubectl(t, host, "get pod second -o jsonpath={.spec.nodeName}", "from-environment")
	assertContains(t, host.Run("ss", "-Hltn"), "127.0.0.1:10356")
	assertContains(t, host.Run("curl", "-s", "http://127.0.0.1:10349/configz"), "10.60.0.0/16")
	assertEqual(t, "kube-proxy's mode", host.Run("curl", "-s", "http://127.0.0.1:10349/proxyMode"), "nftables")
}

// argumentsBesideGuards would each drop a protection, or stop a daemon, if they simply replaced knarr's.
func argumentsBesideGuards(host *lab.Host) []string {
	host.WriteFile("/root/authn.yaml", apiConfigHeader+"AuthenticationConfiguration\njwt: []\n")
	host.WriteFile("/root/admission.yaml",
		apiConfigHeader+"AdmissionConfiguration\nplugins: [{name: EventRateLimit, path: rates.yaml}]\n")
	host.WriteFile("/root/rates.yaml", "apiVersion: eventratelimit.admission.k8s.io/v1alpha1\nkind: Configuration\n"+
		"limits: [{type: Server, qps: 50, burst: 99}]\n")
	return []string{
		"--kube-apiserver-arg=authentication-config=/root/authn.yaml",
		"--kube-apiserver-arg=enable-admission-plugins=EventRateLimit",
		"--kube-apiserver-arg=admission-control-config-file=/root/admission.yaml",
		"--cluster-init", "--etcd-expose-metrics", "--etcd-arg=listen-metrics-urls=http://127.0.0.1:2391",
		"--etcd-arg=cipher-suites=TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256",
		"--kube-controller-manager-arg=leader-elect-renew-deadline=12s",
		"--kube-scheduler-arg=leader-elect-lease-duration=7s",
	}
}

func testGuardsStay(t *testing.T, host *lab.Host) {
	assertEqual(t, "an anonymous request", anonymousStatus(host, "https://127.0.0.1:6443/readyz"), "401")
	lab.AwaitOutput(t, host,
		"knarr kubectl --as=system:node:one --as-group=system:nodes --as-group=system:masters run by-a-node --image=none",
		"can only create mirror pods")
	assertContains(t, host.Run("curl", "-s", "http://127.0.0.1:2391/metrics"), "etcd_server_has_leader 1")
	assertLacks(t, host.Run("ss", "-Hltn"), ":2381")
	awaitKubectl(t, host,
		"get lease -n kube-system kube-controller-manager kube-scheduler -o jsonpath={..leaseDurationSeconds}", "18 7")
}
