//go:build e2e

package e2e

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	k3sv1 "knarr/pkg/apis/k3s/v1"
	"knarr/test/lab"
)

const costAuditPolicy = `apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
- {level: Metadata, namespaces: [awaited, large]}
- {level: Metadata, nonResourceURLs: [/apis/example.test/v1]}
- {level: Metadata, verbs: [update], resources: [{group: k3s.cattle.io, resourceNames: [large], resources: [addons, addons/status]}]}
`

// audited counts the requests whose address has a part.
func (d deployer) audited(part string) (count int) {
	for line := range strings.Lines(d.ReadFile(serverDir + "/logs/audit.log")) {
		_, uri, _ := strings.Cut(line, `"requestURI":"`)
		uri, _, _ = strings.Cut(uri, `"`)
		if strings.Contains(uri, part) {
			count++
		}
	}
	return count
}

// manyObjectsYAML declares objects named PREFIX-0 and up, each with the value "old".
func manyObjectsYAML(apiVersion, kind, namespace, prefix string, count int) string {
	var objects []string
	for i := range count {
		objects = append(objects,
			fmt.Sprintf("apiVersion: %s\nkind: %s\nmetadata: {name: %s-%d, namespace: %s, labels: {value: old}}\n",
				apiVersion, kind, prefix, i, namespace))
	}
	return documents(objects...)
}

func testAddonWaitingIsFree(t *testing.T, d deployer) {
	files := []string{"waiter-a", "waiter-b", "waiter-c", "waiter-d"}
	// Each new content brings a pass, and shows in the status when that is over.
	for round := range 3 {
		for _, name := range files {
			d.WriteManifest(name+".yaml", strings.Repeat("\n", round)+documents(
				manyObjectsYAML("v1", "ConfigMap", "awaited", name, 30),
				manyObjectsYAML("example.test/v1", "Awaited", "default", name, 30)))
		}
		for _, name := range files {
			d.await(name, k3sv1.StateWaiting, fmt.Sprintf("%s.yaml:%d ", name, round+1),
				`namespaces "awaited" not found`, "and 59 more")
		}
	}
	assertEqual(t, "requests in the namespace", d.audited("/namespaces/awaited/"), 2*len(files))
	assertEqual(t, "requests for the kind", d.audited("/apis/example.test/v1"), len(files))

	d.Kubectl("create", "namespace", "awaited")
	for _, name := range files {
		d.await(name, k3sv1.StateWaiting, "kind Awaited", "and 29 more")
	}
	d.WriteManifest("awaited-crd.yaml", crdYAML("Awaited", ""))
	for _, name := range files {
		d.await(name, k3sv1.StateReady)
	}
}

func testAddonOneEdit(t *testing.T, d deployer) {
	const objects = 200
	d.Kubectl("create", "namespace", "large")
	content := manyObjectsYAML("v1", "ConfigMap", "large", "large", objects)
	d.rewrite("large", content)
	requests, reports := d.audited("/namespaces/large/"), d.audited("/addons/large")
	content = strings.Replace(content, "old", "new", 1)
	d.rewrite("large", content)
	// The last few objects may still be checked once for drift.
	if sent := d.audited("/namespaces/large/") - requests; sent > objects/4 {
		t.Errorf("one edit took %d requests", sent)
	}
	if written := d.audited("/addons/large") - reports; written > 3 {
		t.Errorf("one edit wrote the Addon %d times", written)
	}
	assertEqual(t, "the label", d.Kubectl("get", "-n", "large", "configmap/large-0",
		"-o", "jsonpath={.metadata.labels.value}"), "new")

	// Refused objects are retried a few at a time, but all follow the first that gets on.
	d.WriteManifest("copy.yaml", content)
	d.await("copy", k3sv1.StateFailed, "declares it too", fmt.Sprintf("and %d more", objects-1))
	d.rewrite("large", configMapYAML("large", "x"))
	d.await("copy", k3sv1.StateReady)
}

// BenchmarkAddonCost measures the CPU time of a whole host: idle, for one edit
// in a small and in a large file, and while 2,000 objects wait for a namespace.
func BenchmarkAddonCost(b *testing.B) {
	const window = 10 * time.Second
	for b.Loop() {
		host := lab.New(b).Host("server")
		server := host.StartServer("--disable", "coredns").WaitReady()
		addons, err := k3sv1.NewClient(host.RESTConfig())
		if err != nil {
			b.Fatal(err)
		}
		// A watch, since polling a large Addon would cost more than the edit.
		save := func(name, content string) {
			changes, err := addons.Watch(b.Context(), metav1.ListOptions{FieldSelector: "metadata.name=" + name})
			if err != nil {
				b.Fatal(err)
			}
			defer changes.Stop()
			host.WriteManifest(name+".yaml", content)
			checksum := fmt.Sprintf("%x", sha256.Sum256([]byte(content)))
			for change := range changes.ResultChan() {
				addon, ok := change.Object.(*k3sv1.Addon)
				if ok && addon.Status.State == k3sv1.StateReady && addon.Status.Servers[0].Checksum == checksum {
					return
				}
			}
			b.Fatal("the watch ended before the Addon was Ready")
		}
		measure := func(unit string, times int, do func()) {
			before := host.CPUTime()
			for range times {
				do()
				time.Sleep(window / time.Duration(times))
			}
			b.ReportMetric((host.CPUTime()-before).Seconds()/float64(times), unit)
		}
		for _, count := range []int{1, 5000} {
			name := fmt.Sprint("of-", count)
			content, edits := manyObjectsYAML("v1", "ConfigMap", "default", name, count), 0
			save(name, content)
			time.Sleep(window)
			measure("cpu-s/edit-"+name, 5, func() {
				edits++
				save(name, strings.Replace(content, "old", fmt.Sprint("new", edits), 1))
			})
		}
		measure("cpu-s/idle-second", int(window.Seconds()), func() {})
		start := time.Now()
		for _, name := range []string{"a", "b", "c", "d"} {
			host.WriteManifest(name+".yaml", manyObjectsYAML("v1", "ConfigMap", "awaited", name, 500))
		}
		save("other", configMapYAML("other", "x"))
		b.ReportMetric(time.Since(start).Seconds(), "s/file-behind-waiters")
		measure("cpu-s/waiting-second", int(window.Seconds()), func() {})
		server.Stop()
	}
	b.ReportMetric(0, "ns/op")
}
