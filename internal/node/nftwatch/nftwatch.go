// Package nftwatch writes an nftables table and reports when anything else,
// such as a firewall reload, changes it.
package nftwatch

import (
	"bytes"
	"context"
	"fmt"
	"os/exec"
	"strings"
	"sync"
	"time"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"knarr/internal/retry"
)

const (
	// eventBuffer must hold the events of a whole transaction, which come at
	// once. The kernel takes the memory only while they wait.
	eventBuffer = 64 << 20
	// genericHeader is the size of the struct nfgenmsg before the attributes.
	genericHeader = 4
)

// Table is one table of the inet family.
type Table struct {
	name    string
	damaged chan struct{}

	mu sync.Mutex
	// expected counts our own transactions whose events are still to come.
	expected int
}

// Watch follows the named table until ctx ends.
func Watch(ctx context.Context, name string) (*Table, error) {
	conn, err := netlink.Dial(unix.NETLINK_NETFILTER, &netlink.Config{Groups: 1 << (unix.NFNLGRP_NFTABLES - 1)})
	if err != nil {
		return nil, fmt.Errorf("listen to nftables: %w", err)
	}
	// With a smaller buffer, an overflow costs only a needless repair.
	_ = conn.SetReadBuffer(eventBuffer)
	context.AfterFunc(ctx, func() { conn.Close() })
	t := &Table{name: name, damaged: make(chan struct{}, 1)}
	go t.follow(ctx, conn)
	return t, nil
}

// Damaged receives after something else has changed or deleted the table.
func (t *Table) Damaged() <-chan struct{} { return t.damaged }

// Replace gives the table this content in one transaction. The body is what
// stands between the braces of "table inet NAME { }"; if it is empty, the table
// is removed.
func (t *Table) Replace(ctx context.Context, body string) error {
	t.expect(1)
	err := replace(ctx, t.name, body)
	if err != nil {
		t.expect(-1)
	}
	return err
}

// Exists reports whether the kernel has the table.
func (t *Table) Exists(ctx context.Context) bool {
	return exec.CommandContext(ctx, "nft", "--terse", "list", "table", "inet", t.name).Run() == nil
}

// Remove deletes the named table, if there is one.
func Remove(ctx context.Context, name string) error { return replace(ctx, name, "") }

func replace(ctx context.Context, name, body string) error {
	script := fmt.Sprintf("add table inet %[1]s\ndelete table inet %[1]s\n", name)
	if body != "" {
		script += fmt.Sprintf("table inet %s {\n%s\n}\n", name, body)
	}
	cmd := exec.CommandContext(ctx, "nft", "-f", "-")
	cmd.Stdin = strings.NewReader(script)
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("nft: %w: %.1000s", err, bytes.TrimSpace(output))
	}
	return nil
}

// expect adjusts the count and reports whether it could.
func (t *Table) expect(change int) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	possible := t.expected+change >= 0
	t.expected = max(t.expected+change, 0)
	return possible
}

// follow counts transactions instead of asking who made them. If a stranger's
// is taken for ours, ours is then taken for a stranger's, so none is missed.
func (t *Table) follow(ctx context.Context, conn *netlink.Conn) {
	touched := false
	for {
		events, err := conn.Receive()
		if err != nil {
			// Events were lost. The pause keeps a repair that overflows the
			// buffer itself from spinning.
			if !retry.Pause(ctx, time.Second) {
				return
			}
			t.mu.Lock()
			t.expected, touched = 0, false
			t.mu.Unlock()
			t.report()
		}
		for _, event := range events {
			if event.Header.Type&0xff != unix.NFT_MSG_NEWGEN {
				touched = touched || t.concerns(event.Data)
				continue
			}
			if touched && !t.expect(-1) {
				t.report()
			}
			touched = false
		}
	}
}

// concerns relies on every kind of object having its table as attribute 1.
func (t *Table) concerns(event []byte) bool {
	if len(event) < genericHeader || event[0] != unix.NFPROTO_INET {
		return false
	}
	attributes, err := netlink.NewAttributeDecoder(event[genericHeader:])
	for err == nil && attributes.Next() {
		if attributes.Type() == unix.NFTA_TABLE_NAME {
			return attributes.String() == t.name
		}
	}
	return false
}

func (t *Table) report() {
	select {
	case t.damaged <- struct{}{}:
	default:
	}
}
