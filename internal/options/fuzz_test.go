package options

import (
	"strings"
	"testing"
)

func FuzzConfigFile(f *testing.F) {
	for _, seed := range []string{
		"node-label: [a=b]\ncluster-cidr: 10.0.0.0/16,fd00::/56\nwrite-kubeconfig-mode: 0640\n",
		"\ufeffDebug: yes\r\ntls-san+:\r\n  - a.example\r\n", "disable: &a [*a]\n",
		"<<: {debug: true}\n", "? [a]\n: b\n", "\tdebug: true\n",
		"etcd-snapshot-schedule-cron: TZ=\n", "kubelet-arg: ['=', '--', a+=b]\nnode-taint: a:b:c\n",
		"datastore-endpoint: postgres://a:b@[::1\n",
		"service-node-port-range: 1-\nhttps-listen-port: 99999999999999999999\n", "\xff\xfed\x00",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		// These name other files of the machine.
		if lower := strings.ToLower(text); strings.Contains(lower, "file") || strings.Contains(lower, "dir") {
			return
		}
		result := scenario{role: Server, file: text, args: []string{"--data-dir=data"}}.run(t)
		if (result.cfg == nil) == (result.err == "") {
			t.Fatalf("it ran: %t, with the error %q", result.cfg != nil, result.err)
		}
		if result.cfg == nil && !strings.Contains(result.err, "config.yaml") {
			t.Fatalf("the error names no file: %s", result.err)
		}
	})
}
