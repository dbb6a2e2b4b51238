package routes

import (
	"net/netip"
	"sync"
	"time"

	"k8s.io/utils/lru"
)

const (
	maxFailures      = 10
	forgiveInterval  = 2 * time.Second
	maxTrackedPeers  = 4096
	ipv6NetworkWidth = 64
)

// attempts limits failed attempts for each address, or each IPv6 network.
type attempts struct {
	mu sync.Mutex
	// clearAt holds the time by which each peer's failures are all forgiven.
	clearAt *lru.Cache
	now     func() time.Time
}

func newAttempts() *attempts { return &attempts{clearAt: lru.New(maxTrackedPeers), now: time.Now} }

// begin counts an attempt as failed until succeeded is called, so that many at
// once do not get past the limit.
func (a *attempts) begin(remote string) (succeeded func(), allowed bool) {
	address, _ := netip.ParseAddrPort(remote)
	peer := address.Addr().Unmap().WithZone("")
	if peer.Is6() {
		peer = netip.PrefixFrom(peer, ipv6NetworkWidth).Masked().Addr()
	}
	return func() { a.add(peer, -forgiveInterval) }, a.add(peer, forgiveInterval)
}

func (a *attempts) add(peer netip.Addr, penalty time.Duration) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	stored, _ := a.clearAt.Get(peer)
	clearAt, _ := stored.(time.Time)
	owed := max(clearAt.Sub(a.now()), 0) + penalty
	if owed > maxFailures*forgiveInterval {
		return false
	}
	a.clearAt.Add(peer, a.now().Add(owed))
	return true
}
