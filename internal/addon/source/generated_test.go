package source

import (
	"strings"
	"testing"
)

func TestWhatControllersMakeIsLeftOut(t *testing.T) {
	const controlled = "{name: a, ownerReferences: [{kind: Boss, name: b, controller: true}]}"
	for _, test := range []struct {
		apiVersion, kind, metadata string
		leftOut                    bool
	}{
		{"v1", "Pod", controlled, true},
		{"apps/v1", "ReplicaSet", controlled, true},
		{"batch/v1", "Job", controlled, true},
		{"discovery.k8s.io/v1", "EndpointSlice", controlled, true},
		{"v1", "Endpoints", "{name: a, labels: {endpoints.kubernetes.io/managed-by: endpoint-controller}}", true},
		{"v1", "Service", "{name: kubernetes, namespace: default}", true},
		{"v1", "ConfigMap", "{name: kube-root-ca.crt}", true},
		{"apps/v1", "DaemonSet", "{name: a, labels: {svccontroller.k3s.cattle.io/svcname: a}}", true},
		{"v1", "Pod", "{name: a}", false},
		{"v1", "Endpoints", "{name: a}", false},
		{"v1", "Service", "{name: kubernetes, namespace: other}", false},
		{"v1", "Secret", controlled, false},
		{"v1", "ConfigMap", controlled, false},
		{"v1", "PersistentVolumeClaim", controlled, false},
		{"example.test/v1", "Job", controlled, false},
	} {
		text := "{apiVersion: " + test.apiVersion + ", kind: " + test.kind + ", metadata: " + test.metadata + "}\n"
		objects, err := Parse("f.yaml", []byte(text+"---\n{apiVersion: v1, kind: Namespace, metadata: {name: stays}}\n"))
		if err != nil {
			t.Fatal(err)
		}
		_, _, aloneErr := withoutGenerated([]Object{objects[0]})
		kept, note, err := withoutGenerated(objects)
		if err != nil || (len(kept) == 1) != test.leftOut || strings.Contains(note, test.kind) != test.leftOut ||
			(aloneErr != nil) != test.leftOut {
			t.Errorf("%s: kept %d with %q and %v; alone, %v", text, len(kept), note, err, aloneErr)
		}
	}
}
