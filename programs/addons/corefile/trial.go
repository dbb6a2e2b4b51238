package corefile

import (
	"os"
	"strings"
	"time"

	clog "github.com/coredns/coredns/plugin/pkg/log"
)

const (
	// trialFile is in the one writable place that outlasts a container of a pod.
	trialFile = "/dev/shm/coredns-custom-on-trial"
	// trialTime covers the loop plugin's search, which ends the process if it finds one.
	trialTime = 35 * time.Second
)

// trial notes new keys in a file for a while, so that if one of them ends
// CoreDNS in a way that no check foresaw, the next start goes without them.
type trial struct {
	file string
	// interrupted holds the hashes that were on trial when the last process ended.
	interrupted string
	tried       map[string]bool
	timer       *time.Timer
}

func newTrial(file string) *trial {
	// With no file, nothing was on trial.
	hashes, _ := os.ReadFile(file)
	t := &trial{file: file, interrupted: string(hashes)}
	t.timer = time.AfterFunc(trialTime, t.end)
	return t
}

// begin puts the new keys on trial, and returns those that failed the last one.
// Those are tried again at the next change, which may have fixed the key that caused the exit.
func (t *trial) begin(paths []string, custom keys) (suspects []string) {
	var fresh []string
	tried := map[string]bool{}
	for _, path := range paths {
		hash := custom[path]
		if strings.Contains(t.interrupted, hash) {
			suspects = append(suspects, path)
			continue
		}
		tried[hash] = true
		if !t.tried[hash] {
			fresh = append(fresh, hash)
		}
	}
	t.interrupted, t.tried = "", tried
	if len(fresh) == 0 {
		return suspects
	}
	t.timer.Reset(trialTime)
	if err := os.WriteFile(t.file, []byte(strings.Join(fresh, "\n")), 0o600); err != nil {
		clog.Warningf("a key of coredns-custom that ends CoreDNS would not be left out: %v", err)
	}
	return suspects
}

// end declares the keys on trial good. There may be none, and then no file.
func (t *trial) end() { _ = os.Remove(t.file) }
