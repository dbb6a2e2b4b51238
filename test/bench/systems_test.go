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
	options func(*testing.B) []lab.HostOption
	// prepareServer and prepareAgent do what is not timed, and return what is.
	prepareServer func(b *testing.B, server *lab.Host) (start func())
	prepareAgent  func(b *testing.B, server, agent *lab.Host) (start func())
}

// knarrLike has what the stock cluster has: no DNS and no metrics.
func knarrLike() system { return knarrWith("knarr", "--disable=coredns,metrics-server") }

func knarrDefault() system { return knarrWith("default") }

func knarrWith(name string, flags ...string) system {
	return system{
		name:    name,
		options: func(*testing.B) []lab.HostOption { return nil },
		prepareServer: func(_ *testing.B, server *lab.Host) func() {
			server.PrepareNode(lab.DataDir)
			return func() { server.Start(append([]string{"knarr", "server"}, flags...)...) }
		},
		prepareAgent: func(_ *testing.B, server, agent *lab.Host) func() {
			return func() { agent.Join(server) }
		},
	}
}

// startTimed returns the time from a new host's first command to a ready pod.
func (s system) startTimed(b *testing.B, server *lab.Host) time.Duration {
	start := s.prepareServer(b, server)
	uncachePrograms(b, server)
	began := time.Now()
	start()
	await(b, "a kubeconfig", func() error {
		_, err := server.Stat(lab.KubeconfigPath)
		return err
	})
	runPods(b, server.Client(), "first", 1, "")
	return time.Since(began)
}

// uncachePrograms has them read from the disk, as after a boot. A file that has just
// been written is cached in large pieces, each of which counts whole towards PSS.
func uncachePrograms(b *testing.B, host *lab.Host) {
	unix.Sync()
	must(b, host.Do(func() error {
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

// programs finds what scripts/bench.sh has built.
func programs(b *testing.B, pattern string) lab.HostOption {
	paths, _ := filepath.Glob(filepath.Join(os.Getenv("KNARR_BENCH_PROGRAMS"), pattern))
	if len(paths) == 0 {
		b.Fatalf("KNARR_BENCH_PROGRAMS holds no %s: use `make bench`", pattern)
	}
	return lab.Programs(paths...)
}

// await asks often enough not to blur a start-up time.
func await(b *testing.B, what string, check func() error) {
	b.Helper()
	awaitEvery(b, 25*time.Millisecond, what, check)
}

func awaitEvery(b *testing.B, interval time.Duration, what string, check func() error) {
	b.Helper()
	deadline := time.Now().Add(patience)
	for err := check(); err != nil; err = check() {
		if time.Now().After(deadline) {
			b.Fatalf("wait for %s: %v", what, err)
		}
		time.Sleep(interval)
	}
}

const patience = 10 * time.Minute

func must(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}
