package firewall

import (
	"context"
	"fmt"
	"os/exec"
	"sync"

	"knarr/internal/base/wakeup"
)

// WatchedTable is an nftables table that reports changes by other programs.
// Its name begins with the family, inet, ip or bridge, as in "inet filter".
type WatchedTable struct {
	name    string
	damaged wakeup.Signal
	// touched says that the transaction being read concerns this table.
	touched bool

	mu sync.Mutex
	// expected counts our own transactions whose events are still to come.
	expected int
}

// WatchTable follows the named table until ctx ends.
func WatchTable(ctx context.Context, name string) (*WatchedTable, error) {
	t := &WatchedTable{name: name, damaged: wakeup.New()}
	return t, listen(ctx, t.handle, t.forget)
}

// Damaged receives after something else has changed or deleted the table.
func (t *WatchedTable) Damaged() <-chan struct{} { return t.damaged }

// Replace gives the table this content in one transaction. The body is what
// stands between the braces of "table NAME { }"; if it is empty, the table
// is removed.
func (t *WatchedTable) Replace(ctx context.Context, body string) error {
	t.expect(1)
	err := replace(ctx, t.name, body)
	if err != nil {
		t.expect(-1)
	}
	return err
}

// TableExists reports whether the kernel has the named table. Without nft it reports false.
func TableExists(ctx context.Context, name string) bool {
	return exec.CommandContext(ctx, "nft", "--terse", "list table "+name).Run() == nil
}

// RemoveTable deletes the named table, if there is one. It also succeeds on a host without nft.
func RemoveTable(ctx context.Context, name string) error {
	if !TableExists(ctx, name) {
		return nil
	}
	return replace(ctx, name, "")
}

// checkTable says why the host could not load a table with this body. It leaves the named table alone.
func checkTable(ctx context.Context, name, body string) error {
	_, err := run(ctx, "table "+name+"-probe {\n"+body+"}\n", "nft", "--check", "-f", "-")
	return err
}

func replace(ctx context.Context, name, body string) error {
	if body == "" {
		return recreateTable(ctx, name, "")
	}
	return recreateTable(ctx, name, fmt.Sprintf("table %s {\n%s\n}\n", name, body))
}

// recreateTable deletes the table, if it exists, and runs the script in the same transaction.
func recreateTable(ctx context.Context, name, script string) error {
	_, err := run(ctx, fmt.Sprintf("add table %[1]s\ndelete table %[1]s\n%[2]s", name, script), "nft", "-f", "-")
	return err
}

// expect adjusts the count and reports whether it could.
func (t *WatchedTable) expect(change int) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	possible := t.expected+change >= 0
	t.expected = max(t.expected+change, 0)
	return possible
}

// handle counts transactions instead of asking who made them. If another program's
// is mistaken for ours, ours is then mistaken for another's, so no change is missed.
func (t *WatchedTable) handle(e NFTEvent) {
	if !e.endsTransaction {
		t.touched = t.touched || e.qualifiedTable() == t.name
		return
	}
	if t.touched && !t.expect(-1) {
		t.damaged.Raise()
	}
	t.touched = false
}

func (t *WatchedTable) forget() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.expected, t.touched = 0, false
	t.damaged.Raise()
}
