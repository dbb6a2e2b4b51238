package firewall

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"sync"
	"time"

	"knarr/internal/base/atomicfile"
	"knarr/internal/base/retry"
	"knarr/internal/host"
	"knarr/internal/host/datadir"
)

// ruleTexts are the same rules for both packet filters. Without any, nft is empty.
type ruleTexts struct {
	nft      string
	iptables []filledChain
}

type filledChain struct {
	program string
	chain   chain
	rules   []string
}

// ruleSet is an nftables table, or some iptables chains, that exist and are
// repaired only while there are rules.
type ruleSet struct {
	log    *slog.Logger
	filter host.PacketFilter
	name   string
	chains []chain
	// family is the table's, unless that is inet.
	family string

	mu      sync.Mutex
	written ruleTexts
	// table and stopRepairs are set only while there are rules, and table only with nftables.
	table       *WatchedTable
	stopRepairs context.CancelFunc
}

func (s *ruleSet) tableName() string { return cmp.Or(s.family, "inet") + " knarr-" + s.name }

// markFile names the packet filter that has the rules, if one has.
func (s *ruleSet) markFile() string { return filepath.Join(datadir.RunDir, s.name) }

func (s *ruleSet) set(ctx context.Context, wanted ruleTexts) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if wanted.nft == "" {
		if s.stopRepairs != nil {
			s.stopRepairs()
		}
		s.written, s.table, s.stopRepairs = ruleTexts{}, nil, nil
		return s.remove(ctx)
	}
	if reflect.DeepEqual(wanted, s.written) {
		return nil
	}
	if s.stopRepairs == nil {
		if err := s.start(ctx); err != nil {
			return err
		}
	}
	if err := s.write(ctx, wanted); err != nil {
		return err
	}
	s.written = wanted
	return nil
}

func (s *ruleSet) start(ctx context.Context) error {
	if earlier, _ := os.ReadFile(s.markFile()); string(earlier) != string(s.filter) {
		if err := s.remove(ctx); err != nil {
			return err
		}
	}
	if err := atomicfile.Write(s.markFile(), []byte(s.filter), 0o600); err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	var damaged <-chan struct{}
	var poll <-chan time.Time
	if s.filter == host.NFTables {
		table, err := WatchTable(ctx, s.tableName())
		if err != nil {
			stop()
			return err
		}
		s.table, damaged = table, table.Damaged()
	} else {
		poll = time.Tick(pollInterval)
	}
	s.stopRepairs = stop
	go s.keep(ctx, damaged, poll)
	return nil
}

func (s *ruleSet) keep(ctx context.Context, damaged <-chan struct{}, poll <-chan time.Time) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-damaged:
		case <-poll:
		}
		// This fails only when ctx ends.
		_ = retry.Until(ctx, s.log, "the rules knarr-"+s.name+" to be restored", func() error {
			s.mu.Lock()
			defer s.mu.Unlock()
			if ctx.Err() != nil || s.written.nft == "" {
				return nil
			}
			return s.write(ctx, s.written)
		})
	}
}

func (s *ruleSet) write(ctx context.Context, texts ruleTexts) error {
	if s.table != nil {
		return s.table.Replace(ctx, texts.nft)
	}
	var errs []error
	for _, filled := range texts.iptables {
		errs = append(errs, filled.chain.ensure(ctx, filled.program, filled.rules))
	}
	return errors.Join(errs...)
}

// remove deletes the rules that any run has written since the boot.
func (s *ruleSet) remove(ctx context.Context) error {
	var err error
	switch earlier, _ := os.ReadFile(s.markFile()); host.PacketFilter(earlier) {
	case host.NFTables:
		err = RemoveTable(ctx, s.tableName())
	case host.IPTables:
		for _, own := range s.chains {
			err = errors.Join(err, own.remove(ctx, "iptables"), own.remove(ctx, "ip6tables"))
		}
	default:
		return nil
	}
	if err != nil {
		return err
	}
	return os.Remove(s.markFile())
}
