package netpol

import (
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"knarr/internal/node/network/localpods"
)

func TestRecordsOfEachRuntime(t *testing.T) {
	const record = `{"cniArgs": [["K8S_POD_NAMESPACE", "shop"], ["K8S_POD_NAME", "web"]<uid>], "result": {
		"interfaces": [{"name": "cni0"}, {"name": "<device>"},
			{"name": "eth0", "mac": "02:00:00:00:00:02", "sandbox": "<namespace>"}],
		"ips": [{"address": "10.42.0.5/24", "interface": 2}]}}`
	for _, c := range []struct {
		name, uid, device, namespace string
		isLocal                      bool
	}{
		{"containerd 1.x", `, ["K8S_POD_UID", "1"]`, "veth1", "/", true},
		{"containerd 1.x after a reboot", `, ["K8S_POD_UID", "1"]`, "veth1", "/run/netns/cni-gone", false},
		{"an earlier pod of that name", `, ["K8S_POD_UID", "0"]`, "veth1", "/", false},
		{"cri-dockerd", "", "lo", "/proc/self/ns/net", true},
		{"cri-dockerd after a reboot", "", "veth-gone", "/proc/self/ns/net", false},
	} {
		dir := t.TempDir()
		text := strings.NewReplacer("<uid>", c.uid, "<device>", c.device, "<namespace>", c.namespace).Replace(record)
		if err := os.WriteFile(filepath.Join(dir, "record"), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		attached, _, err := localpods.Read([]string{filepath.Join(dir, "absent"), dir})
		if err != nil {
			t.Fatal(err)
		}
		web := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web", UID: "1"}}
		v := newView(objects{pods: []*corev1.Pod{web}}, attached)
		if found := v.byAddress[netip.MustParseAddr("10.42.0.5")] != nil; found != c.isLocal {
			t.Errorf("%s: the pod has the address: %t", c.name, found)
		}
	}
}
