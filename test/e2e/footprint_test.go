//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/openapi3"
	"k8s.io/client-go/rest"

	"knarr/test/lab"
)

// TestSavingsCostNoBehaviour covers what the benchmarks' figures rest on.
func TestSavingsCostNoBehaviour(t *testing.T) {
	t.Parallel()
	host := lab.New(t).Host("server")
	server := host.StartServer("--disable=coredns,metrics-server", "--enable-pprof").WaitReady()
	runAll(t, func(t *testing.T) *lab.Host { return host.For(t) }, []subtest[*lab.Host]{
		{"OpenAPI is served on demand", testOpenAPI},
		{"readiness waits for the built-in roles", func(t *testing.T, host *lab.Host) {
			assertContains(t, host.Kubectl("get", "--raw", "/readyz?verbose"),
				"[+]poststarthook/rbac/bootstrap-roles ok",
				"[+]poststarthook/scheduling/bootstrap-system-priority-classes ok")
		}},
		{"each child serves profiles", func(t *testing.T, host *lab.Host) {
			for _, child := range []string{"control-plane", "containerd", "node"} {
				socket := "/run/knarr/private/pprof-" + child + ".sock"
				assertContains(t, host.Run("curl", "-sf", "--unix-socket", socket,
					"http://knarr/debug/pprof/goroutine?debug=1"), "knarr/internal/daemon/child")
			}
		}},
		{"only other hosts get compressed answers", func(t *testing.T, host *lab.Host) {
			const script = `curl -s -H Accept-Encoding:gzip -D - -o /dev/null --cacert $0/server-ca.crt --cert $0/client-admin.crt --key $0/client-admin.key \
				"https://$1:6443/api/v1/pods?watch=1&sendInitialEvents=true&resourceVersionMatch=NotOlderThan&allowWatchBookmarks=true&timeoutSeconds=1"`
			assertContains(t, host.Run("sh", "-c", script, tlsDir, host.IP), "content-encoding: gzip")
			assertLacks(t, host.Run("sh", "-c", script, tlsDir, "127.0.0.1"), "content-encoding")
		}},
		{"a watch cache starts with the first object", testCacheStartsWithFirstObject},
		{"an idle cluster leaves the disk alone", testIdleWrites},
		{"timers are lax only when quiet, and never in pods", testTimerSlack},
		{"large writes are refused while memory is short", func(t *testing.T, host *lab.Host) { testShortMemory(t, host, server) }},
		{"controllers start with their first object", testDeferredControllers},
		{"a custom kind is dormant until its first object", func(t *testing.T, host *lab.Host) {
			testDormantKind(t, host, host)
		}},
		{"a crash loses at most renewals", testCrashAfterRenewals},
	}...)
}

func testOpenAPI(t *testing.T, host *lab.Host) {
	discovery := host.Client().Discovery()
	root := openapi3.NewRoot(discovery.OpenAPIV3())
	groups, err := root.GroupVersions()
	if err != nil || len(groups) < 20 {
		t.Fatalf("the index lists %v: %v", groups, err)
	}
	for _, group := range groups {
		if document, err := root.GVSpec(group); err != nil || len(document.Paths.Paths) == 0 {
			t.Errorf("the document of %s is of no use: %v", group, err)
		}
	}
	if _, err := root.GVSpec(schema.GroupVersion{Group: "absent.example", Version: "v1"}); err == nil {
		t.Error("a group that is absent has a document")
	}
	assertContains(t, host.Kubectl("explain", "deployment.spec.replicas"), "Number of desired pods")
	assertContains(t, host.Kubectl("explain", "--output=plaintext-openapiv2", "pod.spec.nodeName"), "NodeName indicates")

	paths, err := discovery.OpenAPIV3().Paths()
	config := host.RESTConfig()
	client, clientErr := rest.HTTPClientFor(config)
	if err != nil || clientErr != nil {
		t.Fatal(err, clientErr)
	}
	for address, cacheable := range map[string]bool{
		paths["api/v1"].ServerRelativeURL(): true,
		"/openapi/v3/api/v1?hash=old":       false,
	} {
		answer, err := client.Get(config.Host + address)
		if err != nil {
			t.Fatal(err)
		}
		answer.Body.Close()
		assertEqual(t, "the status of "+address, answer.StatusCode, http.StatusOK)
		assertEqual(t, address+" may be cached for good",
			strings.Contains(answer.Header.Get("Cache-Control"), "immutable"), cacheable)
	}
}

// testIdleWrites waits for three renewals of the node's lease, which span one of everything else that is renewed.
func testIdleWrites(t *testing.T, host *lab.Host) {
	leases := host.Client().CoordinationV1().Leases("kube-node-lease")
	var written time.Time
	renewals := map[string]bool{}
	lab.Eventually(t, "renewals with no write to the log", func() error {
		log, statErr := host.Stat(database + "-wal")
		lease, err := leases.Get(t.Context(), host.Name, metav1.GetOptions{})
		if err := errors.Join(statErr, err); err != nil {
			return err
		}
		if !log.ModTime().Equal(written) {
			written = log.ModTime()
			clear(renewals)
		}
		if renewals[lease.ResourceVersion] = true; len(renewals) <= 3 {
			return fmt.Errorf("it was written at %s", written)
		}
		return nil
	})
}

func testTimerSlack(t *testing.T, host *lab.Host) {
	controlPlane := childOf(t, host, "control-plane").PID
	isLax := func(pid int) bool {
		slack, _ := os.ReadFile(fmt.Sprintf("/proc/%d/timerslack_ns", pid))
		return string(slack) == "20000000\n"
	}
	lab.Eventually(t, "lax timers", func() error {
		if !isLax(controlPlane) {
			return errors.New("the control plane's are exact")
		}
		return nil
	})
	host.RunPod("exact")
	for _, process := range slices.Concat(host.FindProcesses("containerd"), host.FindProcesses("httpd")) {
		assertEqual(t, process.CommandLine()+" has lax timers", isLax(process.PID), false)
	}
	lab.Eventually(t, "exact timers under load", func() error {
		host.Kubectl("get", "--raw", "/metrics")
		if isLax(controlPlane) {
			return errors.New("the control plane's are lax")
		}
		return nil
	})
}

func testCrashAfterRenewals(t *testing.T, host *lab.Host) {
	leases := host.Client().CoordinationV1().Leases(metav1.NamespaceDefault)
	lease, err := leases.Create(t.Context(), &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: "held"}},
		metav1.CreateOptions{})
	for renewal := 0; renewal < 20 && err == nil; renewal++ {
		lease.Spec.HolderIdentity, lease.Spec.RenewTime = new(fmt.Sprint("holder-", renewal/10)),
			&metav1.MicroTime{Time: time.Now()}
		lease, err = leases.Update(t.Context(), lease, metav1.UpdateOptions{})
	}
	if err != nil {
		t.Fatal(err)
	}
	host.Signal(childOf(t, host, "control-plane").PID, syscall.SIGKILL)

	var found *coordinationv1.LeaseList
	lab.Eventually(t, "the API", func() (err error) {
		found, err = leases.List(t.Context(), metav1.ListOptions{})
		return err
	})
	assertEqual(t, "the holder", *found.Items[0].Spec.HolderIdentity, "holder-1")
	before, _ := strconv.Atoi(lease.ResourceVersion)
	if after, _ := strconv.Atoi(found.ResourceVersion); before == 0 || after <= before {
		t.Errorf("revision %s follows %s", found.ResourceVersion, lease.ResourceVersion)
	}
	// A watcher may hold a renewal that has been undone, so it must list again.
	watcher, err := leases.Watch(t.Context(), metav1.ListOptions{ResourceVersion: lease.ResourceVersion,
		TimeoutSeconds: new(int64(30))})
	if err == nil {
		defer watcher.Stop()
		err = apierrors.FromObject((<-watcher.ResultChan()).Object)
	}
	if !apierrors.IsResourceExpired(err) {
		t.Errorf("a watch from before the crash gives %v", err)
	}
}
