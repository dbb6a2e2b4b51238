//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"knarr/test/lab"
)

const (
	configFile = "/etc/rancher/knarr/config.yaml"
	tlsDir     = lab.DataDir + "/server/tls"
	database   = lab.DataDir + "/server/db/state.db"
)

// webManifest is a Deployment and a Service on port 80, both with this name.
func webManifest(name string) string {
	return fmt.Sprintf(`apiVersion: apps/v1
kind: Deployment
metadata: {name: %[1]s}
spec:
  selector: {matchLabels: {app: %[1]s}}
  template:
    metadata: {labels: {app: %[1]s}}
    spec:
      terminationGracePeriodSeconds: 1
      containers: [{name: web, image: %[2]q, imagePullPolicy: Never}]
---
apiVersion: v1
kind: Service
metadata: {name: %[1]s}
spec:
  selector: {app: %[1]s}
  ports: [{port: 80, targetPort: %[3]s}]
`, name, lab.ToolboxImage, lab.ToolboxPort)
}

func missing(text string, wanted ...string) error {
	for _, part := range wanted {
		if !strings.Contains(text, part) {
			return fmt.Errorf("%q is missing from:\n%s", part, text)
		}
	}
	return nil
}

func assertContains(t *testing.T, text string, wanted ...string) {
	t.Helper()
	if err := missing(text, wanted...); err != nil {
		t.Error(err)
	}
}

func assertLacks(t *testing.T, text string, unwanted ...string) {
	t.Helper()
	for _, part := range unwanted {
		if strings.Contains(text, part) {
			t.Errorf("%q should not be in:\n%s", part, text)
		}
	}
}

func assertEqual[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// assertRefused checks that a command failed and said why.
func assertRefused(t *testing.T, result lab.Result, wanted ...string) {
	t.Helper()
	if result.Code <= 0 {
		t.Errorf("exit code %d, want a failure; output:\n%s", result.Code, result.Output())
	}
	assertContains(t, result.Output(), wanted...)
}

// awaitOutput repeats a command until it succeeds and prints all that is wanted.
func awaitOutput(t *testing.T, run func(...string) lab.Result, command []string, wanted ...string) string {
	t.Helper()
	var result lab.Result
	lab.Eventually(t, strings.Join(command, " "), func() error {
		if result = run(command...); result.Err != nil {
			return result.Err
		}
		return missing(result.Stdout, wanted...)
	})
	return strings.TrimSpace(result.Stdout)
}

func awaitKubectl(t *testing.T, host *lab.Host, command string, wanted ...string) string {
	t.Helper()
	return awaitOutput(t, host.TryKubectl, strings.Fields(command), wanted...)
}

// awaitPage fetches a URL from inside a pod.
func awaitPage(t *testing.T, from *lab.Pod, url string, wanted ...string) string {
	t.Helper()
	return awaitOutput(t, from.For(t).TryExec, []string{"timeout", "3", "wget", "-qO-", url}, wanted...)
}

func childOf(t *testing.T, host *lab.Host, name string) lab.ProcessInfo {
	t.Helper()
	var found []lab.ProcessInfo
	lab.Eventually(t, "one "+name+" child", func() error {
		if found = host.FindProcesses("knarr child " + name); len(found) != 1 {
			return fmt.Errorf("found %v", found)
		}
		return nil
	})
	return found[0]
}

// containerOf identifies one run of a pod's container.
func containerOf(t *testing.T, pod *lab.Pod) string {
	t.Helper()
	if err := pod.Refresh(); err != nil {
		t.Fatal(err)
	}
	return pod.Status.ContainerStatuses[0].ContainerID
}

// runAll runs subtests that share a cluster, in the order given.
func runAll[C any](t *testing.T, cluster func(*testing.T) C, tests ...subtest[C]) {
	t.Helper()
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) { test.run(t, cluster(t)) })
	}
}

type subtest[C any] struct {
	name string
	run  func(*testing.T, C)
}

// runTogether runs subtests that share a cluster at the same time. They mostly
// wait, so they do not count against -parallel.
func runTogether[C any](t *testing.T, cluster func(*testing.T) C, tests ...subtest[C]) {
	t.Helper()
	var running sync.WaitGroup
	for _, test := range tests {
		running.Go(func() { runAll(t, cluster, test) })
	}
	running.Wait()
}
