//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	k3sv1 "knarr/pkg/apis/k3s/v1"
	"knarr/test/lab"
)

// crdBundle is about 20 MB of deep, described schemas, like an operator's.
func crdBundle() string {
	var schema strings.Builder
	schema.WriteString("        properties:\n")
	for i := range 60 {
		fmt.Fprintf(&schema, "          group%d:\n            type: object\n            properties:\n", i)
		for j := range 20 {
			fmt.Fprintf(&schema, "              field%d:\n                type: string\n"+
				"                description: Field %d of group %d. %s\n",
				j, j, i, strings.Repeat("It says what the operator should do. ", 9))
		}
	}
	var bundle []string
	for i := range 40 {
		bundle = append(bundle, crdYAML(fmt.Sprint("Large", i, "Kind"), schema.String()))
	}
	return documents(bundle...)
}

func writeManyFiles(host *lab.Host, count int) {
	for i := range count {
		host.WriteManifest(fmt.Sprintf("many/file-%d.yaml", i), configMapYAML(fmt.Sprint("many-", i), "x"))
	}
}

func TestAddonsAtSize(t *testing.T) {
	t.Parallel()
	host := lab.New(t).Host("server")
	host.WriteFile("/root/audit.yaml", costAuditPolicy)
	host.StartServer("--disable", "coredns", "--audit-policy-file=/root/audit.yaml").WaitReady()
	runAll(t, deployerOn(host), []subtest[deployer]{
		{"waiting costs no requests", testAddonWaitingIsFree},
		{"one edit costs what one object does", testAddonOneEdit},
	}...)
	d := deployerOn(host)(t)
	bundle := crdBundle()
	if len(bundle) < 20_000_000 {
		t.Fatalf("the bundle has only %d bytes", len(bundle))
	}
	d.WriteManifest("bundle.yaml", bundle)
	assertEqual(t, "objects", len(d.await("bundle", k3sv1.StateReady).Status.Objects), 40)

	writeManyFiles(host, 1000)
	assertContains(t, d.addonCommand("wait", "--timeout", "110s").Stderr, "[1011/1011]")
	d.Run("truncate", "-s", "65M", manifestPath("huge.yaml"))
	d.await("huge", k3sv1.StateFailed, "64 MiB")
}

// BenchmarkAddonFiles measures the time from writing files to the last Addon
// being Ready, and then the time for one edit among them.
func BenchmarkAddonFiles(b *testing.B) {
	for _, count := range []int{100, 1000} {
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			var all, one time.Duration
			for b.Loop() {
				host := lab.New(b).Host("server")
				server := host.StartServer().WaitReady()
				host.Run("knarr", "addon", "wait")
				start := time.Now()
				writeManyFiles(host, count)
				host.Run("knarr", "addon", "wait")
				all += time.Since(start)
				one += timeOneEdit(b, host)
				server.Stop()
			}
			b.ReportMetric(all.Seconds()/float64(b.N), "s/all")
			b.ReportMetric(one.Seconds()/float64(b.N), "s/edit")
			b.ReportMetric(0, "ns/op")
		})
	}
}

func timeOneEdit(b *testing.B, host *lab.Host) time.Duration {
	configMaps := host.Client().CoreV1().ConfigMaps("default")
	start := time.Now()
	host.WriteManifest("many/file-0.yaml", configMapYAML("many-0", "edited"))
	lab.Eventually(b, "the edit", func() error {
		found, err := configMaps.Get(b.Context(), "many-0", metav1.GetOptions{})
		if err != nil {
			return err
		}
		return missing(found.Data["value"], "edited")
	})
	return time.Since(start)
}
