//go:build e2e

package e2e

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	applycorev1 "k8s.io/client-go/applyconfigurations/core/v1"
	"k8s.io/client-go/kubernetes"

	"knarr/test/lab"
	"knarr/test/ledger"
)

const (
	serverDir = lab.DataDir + "/server"
	tokenFile = serverDir + "/token"
	// lean leaves out the pod that these tests have no use for.
	lean = "--disable=metrics-server"
)

// server is a host with what it takes to start its knarr again.
type server struct {
	*lab.Host
	arguments []string
	process   *lab.Process
}

func startServer(host *lab.Host, arguments ...string) *server {
	return (&server{Host: host, arguments: arguments}).start()
}

func (s *server) start() *server {
	s.process = s.StartServer(s.arguments...)
	return s
}

func (s *server) ready() *server {
	s.process.WaitReady()
	return s
}

func (s *server) joinArguments(more ...string) []string {
	return slices.Concat([]string{"--server", s.ServerURL(), "--token", s.ServerToken()}, more)
}

// refusal is the output of a start that must fail.
func refusal(t *testing.T, host *lab.Host, arguments ...string) string {
	t.Helper()
	process := host.StartServer(arguments...)
	assertEqual(t, "exit code", process.Wait(), 1)
	return process.Log()
}

func awaitStatus(t *testing.T, host *lab.Host, wanted ...string) {
	t.Helper()
	awaitCommand(t, host, "knarr status", wanted)
}

// saveSnapshot returns the file's path.
func saveSnapshot(t *testing.T, host *lab.Host, arguments ...string) string {
	t.Helper()
	output := assertSucceeded(t, host.TryRun(append([]string{"knarr", "snapshot", "save"}, arguments...)...),
		"keep a copy of that off this host")
	return strings.Fields(output)[1]
}

func clientsOf(servers ...*server) (clients []kubernetes.Interface) {
	for _, s := range servers {
		clients = append(clients, s.Client())
	}
	return clients
}

func startWriters(t *testing.T, servers ...*server) *ledger.Ledger {
	return ledger.New().Start(t, 1, clientsOf(servers...)...)
}

func revisionOf(t *testing.T, host *lab.Host) (revision int64) {
	t.Helper()
	text := awaitKubectl(t, host, "get --raw /api/v1/namespaces?limit=1")
	_, text, _ = strings.Cut(text, `"resourceVersion":"`)
	if _, err := fmt.Sscanf(text, "%d", &revision); err != nil {
		t.Fatal(err)
	}
	return revision
}

// assertWatchesStartOver checks what a client that had seen a revision meets after a restore.
func assertWatchesStartOver(t *testing.T, host *lab.Host, seen int64) {
	t.Helper()
	if now := revisionOf(t, host); now <= seen {
		t.Errorf("the revision went from %d back to %d", seen, now)
	}
	awaitKubectl(t, host, fmt.Sprint("get --raw /api/v1/configmaps?watch=1&timeoutSeconds=2&resourceVersion=", seen),
		`"code":410`)
}

// fillDisk leaves no space on the disk at server/db.
func fillDisk(host *lab.Host) {
	host.TryRun("fallocate", "-l", "1G", serverDir+"/db/filler")
	host.TryRun("sh", "-c", "cat /dev/zero >>"+serverDir+"/db/filler")
}

// writeUntil rewrites one large object until done accepts the outcome.
func writeUntil(t *testing.T, host *lab.Host, done func(outcome error) error) {
	t.Helper()
	maps := host.Client().CoreV1().ConfigMaps(metav1.NamespaceDefault)
	lab.Eventually(t, "the outcome of a write", func() error {
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
		defer cancel()
		large := applycorev1.ConfigMap("large", metav1.NamespaceDefault).
			WithData(map[string]string{"a": strings.Repeat(rand.Text(), 35_000)})
		_, err := maps.Apply(ctx, large, metav1.ApplyOptions{FieldManager: "test"})
		return done(err)
	})
}
