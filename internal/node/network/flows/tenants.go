package flows

import (
	"net/netip"
	"slices"
	"sync"
	"time"
)

// tenancyMemory is how long a released address keeps its pod. It is above the longest time between polls.
const tenancyMemory = 10 * time.Minute

// tenancy is a pod's time at an address, as the API or the runtime tells it.
type tenancy struct {
	// id tells it from the other tenancies of its address.
	id        string
	pod, node string
	// The node learnt of it at seen, and it cannot have begun before earliest. until is zero while it lasts.
	earliest, seen, until time.Time
}

// tenants remember which pod had an address when, since a connection outlasts its pod in the kernel's table.
type tenants struct {
	mu sync.Mutex
	// byAddress has them in the order in which they were seen.
	byAddress map[netip.Addr][]tenancy
}

func newTenants() *tenants { return &tenants{byAddress: map[netip.Addr][]tenancy{}} }

func (t *tenants) begin(address netip.Addr, begun tenancy) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.byAddress[address] = append(t.byAddress[address], begun)
}

func (t *tenants) end(address netip.Addr, id string, now time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.endLocked(address, id, now)
}

// endAll ends a pod's time at any address.
func (t *tenants) endAll(id string, now time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for address := range t.byAddress {
		t.endLocked(address, id, now)
	}
}

func (t *tenants) endLocked(address netip.Addr, id string, now time.Time) {
	for i, one := range t.byAddress[address] {
		if one.id == id && one.until.IsZero() {
			t.byAddress[address][i].until = now
		}
	}
}

// podAt names the pod that had an address at a time, or none.
func (t *tenants) podAt(address netip.Addr, when time.Time) (pod string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, one := range t.byAddress[address] {
		switch {
		case !one.until.IsZero() && !one.until.After(when):
		case !one.seen.After(when):
			// The API shows a pod for a while after its address has gone to another, so the newest claim counts.
			pod = one.pod
		case pod == "" && !one.earliest.After(when):
			// News of a pod can come after its first packets.
			return one.pod
		}
	}
	return pod
}

// nodeOf is empty for an address that no pod has had lately.
func (t *tenants) nodeOf(address netip.Addr) string {
	t.mu.Lock()
	defer t.mu.Unlock()
	if all := t.byAddress[address]; len(all) > 0 {
		return all[len(all)-1].node
	}
	return ""
}

func (t *tenants) expire(now time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	isOld := func(one tenancy) bool { return !one.until.IsZero() && now.Sub(one.until) > tenancyMemory }
	for address, all := range t.byAddress {
		switch kept := slices.DeleteFunc(all, isOld); len(kept) {
		case 0:
			delete(t.byAddress, address)
		case len(all):
		default:
			t.byAddress[address] = kept
		}
	}
}
