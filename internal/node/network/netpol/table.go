package netpol

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"sync"

	"knarr/internal/base/atomicfile"
	"knarr/internal/base/retry"
	"knarr/internal/host/datadir"
	"knarr/internal/node/network/firewall"
)

const (
	policyTable = "inet knarr-policy"
	senderTable = "bridge knarr-policy"
	// The saved rules let the next run repair a table before it reaches the API.
	// Like the tables and the pods' addresses, they end with the boot.
	savedPolicies = datadir.RunDir + "/network-policy.nft"
	savedSenders  = datadir.RunDir + "/network-policy-senders.nft"
)

// table is the kernel's table and what it should hold. With no rules it is absent.
type table struct {
	log              *slog.Logger
	kernel           *firewall.WatchedTable
	name, savedRules string

	mu    sync.Mutex
	rules string
	// inherited means that the kernel has the last run's table, which may differ.
	inherited bool
}

// resumeTable takes over from the last run, and brings back a table that was lost since.
func resumeTable(ctx context.Context, log *slog.Logger, name, savedRules string) (*table, error) {
	kernel, err := firewall.WatchTable(ctx, name)
	if err != nil {
		return nil, err
	}
	t := &table{log: log, kernel: kernel, name: name, savedRules: savedRules}
	saved, err := os.ReadFile(savedRules)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	// The kernel's table is never older than the file.
	t.inherited = firewall.TableExists(ctx, name)
	if t.inherited || len(saved) == 0 {
		t.rules = string(saved)
		return t, nil
	}
	return t, t.set(ctx, string(saved))
}

func (t *table) empty() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.rules == "" && !t.inherited
}

func (t *table) set(ctx context.Context, rules string) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if rules == t.rules && !t.inherited {
		return nil
	}
	if err := t.kernel.Replace(ctx, rules); err != nil {
		return err
	}
	t.rules, t.inherited = rules, false
	if err := atomicfile.Write(t.savedRules, []byte(rules), 0o600); err != nil {
		t.log.Warn("cannot save the network policy rules: " + err.Error())
		os.Remove(t.savedRules)
	}
	return nil
}

func (t *table) restore(ctx context.Context) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.inherited && t.rules == "" {
		return errors.New("no copy of them was saved, and the policies have not been read yet")
	}
	return t.kernel.Replace(ctx, t.rules)
}

// keep repairs the table until ctx ends. It needs no API.
func (t *table) keep(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-t.kernel.Damaged():
		}
		err := retry.Until(ctx, t.log, "the network policy rules to be restored", func() error { return t.restore(ctx) })
		if err == nil {
			t.log.Warn("something changed the nftables table " + t.name + ": restored it")
		}
	}
}

// Disable removes the rules of an earlier run.
func Disable(ctx context.Context) error {
	return errors.Join(os.RemoveAll(savedPolicies), os.RemoveAll(savedSenders),
		firewall.RemoveTable(ctx, policyTable), firewall.RemoveTable(ctx, senderTable))
}
