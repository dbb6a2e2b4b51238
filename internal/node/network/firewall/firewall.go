// Package firewall writes the pod network's packet-filter rules, and brings back
// those that a firewall reload deletes.
package firewall

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"reflect"
	"sync"
	"time"

	"knarr/internal/base/retry"
	"knarr/internal/host"
)

const (
	// pollInterval applies to legacy iptables, which announces no changes.
	pollInterval = 10 * time.Second
	// settleTime lets a reload of several steps finish.
	settleTime = 100 * time.Millisecond
)

// PodBridge is the switch that this node's pods are plugged into.
const PodBridge = "cni0"

// Firewall holds the rules of this node's pod network.
type Firewall struct {
	log    *slog.Logger
	filter host.PacketFilter
	// table is nil on a host that has only iptables.
	table *WatchedTable

	mu       sync.Mutex
	families []Family
	body     string
}

// New puts the rules of the last run in force until Set is called.
func New(ctx context.Context, log *slog.Logger, filter host.PacketFilter) (*Firewall, error) {
	f := &Firewall{log: log, filter: filter}
	if filter == host.NFTables {
		table, err := WatchTable(ctx, tableName)
		if err != nil {
			return nil, err
		}
		f.table = table
	}
	if err := f.resume(ctx); err != nil {
		log.Warn("cannot restore the pod network's rules before the Nodes are read: " + err.Error())
	}
	return f, nil
}

// Set replaces the rules, unless they are these already.
func (f *Firewall) Set(ctx context.Context, families []Family) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if reflect.DeepEqual(families, f.families) {
		return nil
	}
	if body := nftBody(families); f.table != nil && body != f.body {
		if err := f.table.Replace(ctx, body); err != nil {
			return err
		}
		f.body = body
	}
	if err := errors.Join(f.ensureChains(ctx, families), f.removeUnusedGuards(ctx, families)); err != nil {
		return err
	}
	f.families = families
	f.save()
	return nil
}

// removeUnusedGuards deletes the iptables chains of another backend.
func (f *Firewall) removeUnusedGuards(ctx context.Context, families []Family) error {
	if f.table != nil {
		return nil
	}
	var errs []error
	for _, family := range families {
		used := family.iptablesGuards()
		for _, guard := range guardChains() {
			if used[guard] == nil {
				errs = append(errs, guard.remove(ctx, family.iptables()))
			}
		}
	}
	return errors.Join(errs...)
}

func (f *Firewall) ensureChains(ctx context.Context, families []Family) error {
	var errs []error
	for _, family := range families {
		if f.table == nil {
			for guard, rules := range family.iptablesGuards() {
				errs = append(errs, guard.ensure(ctx, family.iptables(), rules))
			}
			errs = append(errs, family.ensureMasqueradeChain(ctx))
		}
		errs = append(errs, family.ensureForwarding(ctx))
	}
	return errors.Join(errs...)
}

// Keep repairs the rules until ctx ends.
func (f *Firewall) Keep(ctx context.Context) error {
	var damaged, filterChanged <-chan struct{}
	if f.table != nil {
		var err error
		// This is the table in which iptables keeps its FORWARD chain.
		filterChanged, err = NotifyNFT(ctx, func(e NFTEvent) bool { return e.Table == "filter" })
		if err != nil {
			return err
		}
		damaged = f.table.Damaged()
	}
	poll := time.NewTicker(pollInterval)
	defer poll.Stop()
	for {
		restoreTable := false
		select {
		case <-ctx.Done():
			return nil
		case <-damaged:
			restoreTable = true
		case <-filterChanged:
			retry.Pause(ctx, settleTime)
		case <-poll.C:
			if f.table != nil && !usesLegacyIPTables() {
				continue
			}
		}
		repair := func() error { return f.repair(ctx, restoreTable) }
		if err := retry.Until(ctx, f.log, "the pod network's rules to be restored", repair); err != nil {
			return err
		}
	}
}

func (f *Firewall) repair(ctx context.Context, restoreTable bool) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if restoreTable && f.body != "" {
		if err := f.table.Replace(ctx, f.body); err != nil {
			return err
		}
		f.log.Warn("something changed the nftables table " + tableName + ": restored it")
	}
	return f.ensureChains(ctx, f.families)
}

func usesLegacyIPTables() bool {
	tables, _ := os.ReadFile("/proc/net/ip_tables_names")
	return len(tables) > 0
}

// Remove deletes the pod network's rules, whichever packet filter holds them.
func Remove(ctx context.Context) error {
	errs := []error{os.RemoveAll(savedFile), RemoveTable(ctx, tableName)}
	for _, program := range []string{"iptables", "ip6tables"} {
		for _, own := range append(guardChains(), masqueradeChain(), forwardChain()) {
			errs = append(errs, own.remove(ctx, program))
		}
	}
	return errors.Join(errs...)
}
