//go:build faults

package faults

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"knarr/internal/protocol/token"
	"knarr/internal/store/snapshot"
	"knarr/test/lab"
	"knarr/test/ledger"
)

const wantedKills = 100

// life takes one new server through every phase, with a kill in each.
type life struct {
	*testing.T
	dice
	host      *lab.Host
	arguments []string
	server    *lab.Process
	writes    *ledger.Ledger
	// kills counts by phase.
	kills map[string]int
}

func TestKills(t *testing.T) {
	kills := map[string]int{}
	for number, total := 1, 0; total < wantedKills && number <= wantedKills && !t.Failed(); number++ {
		t.Run(fmt.Sprint("life-", number), func(t *testing.T) {
			l := &life{T: t, dice: newDice(t), host: lab.New(t).Host("server"),
				arguments: []string{lean, "--secrets-encryption"}, writes: ledger.New(), kills: kills}
			l.firstStart()
			// The migration falls anywhere, so that each phase meets both datastores.
			phases := []func(){l.underLoad, l.snapshot, l.restore, l.migration, l.rotation}
			l.Shuffle(len(phases), func(i, j int) { phases[i], phases[j] = phases[j], phases[i] })
			for _, phase := range phases {
				l.writes.Start(t, 4, l.host.Client()).AwaitMore(t)
				phase()
				l.writes.Verify(t, l.host.Client())
			}
			l.host.RunPod("last").Exec("true")
		})
		total = 0
		for _, count := range kills {
			total += count
		}
	}
	t.Log("kills:", kills)
}

// killOne picks among the processes that run at a random moment within span.
func (l *life) killOne(phase string, span time.Duration) {
	moment := l.within(span)
	time.Sleep(moment)
	running := slices.DeleteFunc(l.host.Processes(), func(p lab.ProcessInfo) bool {
		return filepath.Base(p.Args[0]) != "knarr"
	})
	l.Shuffle(len(running), func(i, j int) { running[i], running[j] = running[j], running[i] })
	for _, victim := range running {
		if l.host.TrySignal(victim.PID, syscall.SIGKILL) == nil {
			l.kills[phase]++
			l.Logf("%s: killed %.40q after %s", phase, victim.CommandLine(), moment.Round(time.Millisecond))
			// Until it has gone, knarr would still look healthy.
			lab.Eventually(l, "the process to end", func() error {
				if slices.ContainsFunc(l.host.Processes(), func(p lab.ProcessInfo) bool { return p.PID == victim.PID }) {
					return os.ErrExist
				}
				return nil
			})
			return
		}
	}
}

func (l *life) start() { l.server = l.host.StartServer(l.arguments...) }

// comeBack does what a service manager would: it starts a supervisor that was killed.
func (l *life) comeBack() {
	l.Helper()
	lab.Eventually(l, "knarr to come back", func() error {
		if l.server.Exited() {
			if code := l.server.Wait(); code != 128+int(syscall.SIGKILL) {
				l.Fatalf("knarr gave up, with exit code %d", code)
			}
			l.start()
		}
		if !strings.Contains(l.server.Log(), lab.ReadyMessage) {
			return fmt.Errorf("it has not been ready:\n%s", l.server.Log())
		}
		return l.host.TryRun("knarr", "status").Err
	})
}

func (l *life) firstStart() {
	l.start()
	l.killOne("first start", 4*time.Second)
	l.comeBack()
}

func (l *life) underLoad() {
	l.host.CreatePod("starting")
	l.killOne("load", 1500*time.Millisecond)
	l.comeBack()
	l.writes.AwaitMore(l)
	lab.AwaitOutput(l, l.host, "knarr kubectl exec starting -- echo alive", "alive")
}

func (l *life) snapshot() {
	saving := l.host.Start("knarr", "snapshot", "save")
	l.killOne("snapshot", 600*time.Millisecond)
	saving.Wait()
	l.comeBack()
	l.host.Run("knarr", "snapshot", "save")
	for _, name := range strings.Fields(l.host.Run("ls", lab.DataDir+"/server/db/snapshots")) {
		l.assertWhole(lab.DataDir + "/server/db/snapshots/" + name)
	}
}

func (l *life) assertWhole(path string) {
	copied := filepath.Join(l.TempDir(), "snapshot")
	must(l.T, os.WriteFile(copied, []byte(l.host.ReadFile(path)), 0o600))
	archive, err := snapshot.Inspect(copied)
	must(l.T, err)
	var secrets []string
	for line := range strings.Lines(l.host.Run("sh", "-c", "cat "+lab.DataDir+"/server/token*")) {
		parsed, err := token.Parse(line)
		must(l.T, err)
		secrets = append(secrets, parsed.Secret)
	}
	_, err = archive.Verify(secrets...)
	must(l.T, err)
}

// restore must leave either the old cluster or the snapshot's, and the ledger is in both.
func (l *life) restore() {
	l.writes.Stop()
	saved := strings.Fields(l.host.Run("knarr", "snapshot", "save", "--name=restored"))[1]
	l.server.Stop()
	command := []string{"knarr", "snapshot", "restore", saved}
	began := time.Now()
	l.host.Run(command...)
	// Its end is where it changes things.
	span := time.Since(began)
	restoring := l.host.Start(command...)
	time.Sleep(span / 2)
	l.killOne("restore", span/2)
	restoring.Wait()
	l.start()
	l.comeBack()
}

func (l *life) migration() {
	l.server.Stop()
	l.arguments = append(l.arguments, etcd)
	l.start()
	l.server.WaitForLog("moving the cluster from SQLite into etcd")
	l.killOne("migration", 1500*time.Millisecond)
	l.comeBack()
	lab.AwaitOutput(l, l.host, "knarr status", "etcd")
}

func (l *life) rotation() {
	const status = "knarr secrets-encrypt status"
	lab.AwaitOutput(l, l.host, status, "on all servers")
	before := l.host.Run("sh", "-c", status)
	l.host.Run("knarr", "secrets-encrypt", "rotate-keys", "--timeout=0")
	rotatingToken := l.host.Start("knarr", "token", "rotate")
	l.killOne("key rotation", 3*time.Second)
	rotatingToken.Wait()
	l.comeBack()
	lab.AwaitOutput(l, l.host, status, "reencrypt_finished, on all servers")
	if l.host.Run("sh", "-c", status) == before {
		l.Error("the keys are as they were:\n" + before)
	}
	l.assertWhole(strings.Fields(l.host.Run("knarr", "snapshot", "save", "--name=rotated"))[1])
}
