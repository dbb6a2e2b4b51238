//go:build bench

package bench

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"knarr/test/lab"
)

// system is a way to make a cluster.
type system struct {
	name string
	// options put its programs on a host.
	options func(testing.TB) []lab.HostOption
	// prepareServer and prepareAgent do what is not timed, and return what is.
	prepareServer func(t testing.TB, server *lab.Host) (start func())
	prepareAgent  func(t testing.TB, server, agent *lab.Host) (start func())
}

// knarr is the default install, unless it is given flags.
func knarr(flags ...string) system {
	return system{
		name:    "knarr",
		options: func(testing.TB) []lab.HostOption { return nil },
		prepareServer: func(_ testing.TB, server *lab.Host) func() {
			server.PrepareNode(lab.DataDir)
			return func() { server.Start(append([]string{"knarr", "server"}, flags...)...) }
		},
		prepareAgent: func(_ testing.TB, server, agent *lab.Host) func() {
			return func() { agent.Join(server) }
		},
	}
}

// startTimed returns the time from a new host's first command to a ready pod.
func (s system) startTimed(t testing.TB, server *lab.Host) time.Duration {
	start := s.prepareServer(t, server)
	uncachePrograms(t, server)
	began := time.Now()
	start()
	await(t, "a kubeconfig", func() error {
		_, err := server.Stat(lab.KubeconfigPath)
		return err
	})
	runPods(t, server.Client(), "first", 1, "")
	return time.Since(began)
}

// uncachePrograms has them read from the disk, as after a boot. A file that has just
// been written is cached in large pieces, each of which counts whole towards PSS.
func uncachePrograms(t testing.TB, host *lab.Host) {
	unix.Sync()
	must(t, host.Do(func() error {
		paths, err := filepath.Glob("/usr/local/bin/*")
		for _, path := range paths {
			program, openErr := os.Open(path)
			if err = errors.Join(err, openErr); openErr == nil {
				err = errors.Join(err, unix.Fadvise(int(program.Fd()), 0, 0, unix.FADV_DONTNEED), program.Close())
			}
		}
		return err
	}))
}

// prepared finds what scripts/bench.sh has built or gathered.
func prepared(t testing.TB, pattern string) []string {
	paths, _ := filepath.Glob(filepath.Join(os.Getenv("KNARR_BENCH_PROGRAMS"), pattern))
	if len(paths) == 0 {
		t.Fatalf("KNARR_BENCH_PROGRAMS holds no %s: use `make bench`", pattern)
	}
	return paths
}

// onlyPrograms is a host with these in place of knarr.
func onlyPrograms(t testing.TB, pattern string) []lab.HostOption {
	return []lab.HostOption{lab.NoKnarr(), lab.Programs(prepared(t, pattern)...)}
}

// await asks often enough not to blur a start-up time.
func await(t testing.TB, what string, check func() error) {
	t.Helper()
	awaitEvery(t, 25*time.Millisecond, what, check)
}

func awaitEvery(t testing.TB, interval time.Duration, what string, check func() error) {
	t.Helper()
	deadline := time.Now().Add(patience)
	for err := check(); err != nil; err = check() {
		if time.Now().After(deadline) {
			t.Fatalf("wait for %s: %v", what, err)
		}
		time.Sleep(interval)
	}
}

const patience = 10 * time.Minute

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}
