//go:build e2e

package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"os"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"knarr/test/lab"
)

// prometheusConfig is that of docs/metrics.md, at a faster pace.
const prometheusConfig = `global: {scrape_interval: 4s}
scrape_configs:
  - job_name: apiserver
    scheme: https
    authorization: &token {credentials_file: /etc/prometheus/token}
    tls_config: &tls {ca_file: /etc/prometheus/ca.crt}
    static_configs: [{targets: ["127.0.0.1:6443"]}]
  - &kubelet
    job_name: kubelet
    scheme: https
    authorization: *token
    tls_config: *tls
    static_configs:
      - {targets: ["%s:10250"], labels: {node: server}}
      - {targets: ["%s:10250"], labels: {node: agent}}
  - <<: *kubelet
    job_name: cadvisor
    metrics_path: /metrics/cadvisor
`

const prometheusAccess = `{apiVersion: v1, kind: ServiceAccount, metadata: {name: prometheus, namespace: kube-system}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: prometheus}
rules:
  - {apiGroups: [""], resources: [nodes/metrics], verbs: [get]}
  - {nonResourceURLs: [/metrics], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: prometheus}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: prometheus}
subjects: [{kind: ServiceAccount, name: prometheus, namespace: kube-system}]
`

func withPrometheus() lab.HostOption {
	return lab.Programs(os.Getenv("KNARR_TEST_SERVICES") + "/prometheus/usr/bin/prometheus")
}

// testPrometheus selects series as kube-prometheus's rules and dashboards do.
func testPrometheus(t *testing.T, server, agent *lab.Host) {
	server.WriteManifest("prometheus.yaml", prometheusAccess)
	server.Run("knarr", "addon", "wait", "prometheus")
	server.WriteFile("/etc/prometheus/token", server.Kubectl("create", "token", "-n", "kube-system", "prometheus"))
	server.WriteFile("/etc/prometheus/ca.crt", server.ReadFile(tlsDir+"/server-ca.crt"))
	server.WriteFile("/etc/prometheus/prometheus.yml", fmt.Sprintf(prometheusConfig, server.IP, agent.IP))
	server.Start("prometheus", "--config.file=/etc/prometheus/prometheus.yml", "--storage.tsdb.path=/opt/prometheus",
		"--web.listen-address=127.0.0.1:9090")
	web := server.RunPod("web", lab.OnNode("agent"))
	server.RunPod("client", lab.OnNode("server"),
		lab.PodCommand("sh", "-c", "for i in $(seq 600); do wget -qO- "+web.URL("/")+"; sleep 1; done"),
		func(pod *corev1.Pod) {
			pod.Spec.Containers[0].Resources.Limits = corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("64Mi")}
		})

	const containers, pods = `{namespace="default", container!="", image!=""}`, `{namespace="default", interface="eth0"}`
	queries := []string{
		`sum(up) == 5`,
		`count(sum by (node, pod, container) (rate(container_cpu_usage_seconds_total` + containers + `[5m])) > 0) == 2`,
		`count(container_memory_working_set_bytes` + containers + ` > 0) == 2`,
		`count(container_memory_rss` + containers + `) == 2`,
		`container_spec_memory_limit_bytes{node="server", pod="client", container="toolbox", image="` +
			lab.ToolboxImage + `"} == 64 * 2^20`,
		`count(rate(container_network_receive_bytes_total` + pods + `[5m]) > 0) == 2`,
		`count(rate(container_network_transmit_packets_total` + pods + `[5m]) > 0) == 2`,
		`count(kubelet_running_pods > 0) == 2`,
		`sum(rate(apiserver_request_total{job="apiserver"}[5m])) > 0`,
		`knarr_addon_state{addon="prometheus", state="Ready"} == 1`,
	}
	lab.Eventually(t, "each query to have one result", func() (err error) {
		for _, query := range queries {
			err = errors.Join(err, hasOneResult(server, query))
		}
		return err
	})
}

func hasOneResult(host *lab.Host, query string) error {
	answer, err := host.Get("http://127.0.0.1:9090/api/v1/query?query=" + url.QueryEscape(query))
	if err != nil {
		return err
	}
	var parsed struct {
		Data struct{ Result []json.RawMessage }
	}
	if json.Unmarshal([]byte(answer), &parsed) != nil || len(parsed.Data.Result) != 1 {
		return fmt.Errorf("%s gives %s", query, answer)
	}
	return nil
}
