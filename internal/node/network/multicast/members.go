package multicast

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"time"
)

const (
	maxNodeGroups, maxPodGroups = 512, 128
	// maxMembers bounds the memory for reports from made-up addresses, which only the next review drops.
	maxMembers = 1024
	// queryInterval and membershipTime are IGMP's usual ones, which the bridge's snooping expects.
	queryInterval, membershipTime = 125 * time.Second, 260 * time.Second
	// answerTime is how long a query lets a pod wait, and answerPatience how long the node waits for it.
	answerTime, answerPatience = time.Second, 2 * time.Second
)

// members are the groups that this node's pods are in. The bridge's own list would lack mDNS, which it never snoops.
type members struct {
	mu sync.Mutex
	// expiry has the end of each pod's membership in each of its groups.
	expiry map[netip.Addr]map[netip.Addr]time.Time
	// sizes counts the pods in each group.
	sizes map[netip.Addr]int
	// toAsk are the groups that need a query, where 0.0.0.0 stands for all. askedAll is the time of the last for all.
	toAsk    map[netip.Addr]bool
	askedAll time.Time
}

func newMembers() *members {
	return &members{
		expiry: map[netip.Addr]map[netip.Addr]time.Time{}, sizes: map[netip.Addr]int{}, toAsk: map[netip.Addr]bool{},
	}
}

// hear reports whether a review is due, and fails for a join that is past a limit.
func (m *members) hear(now time.Time, pod netip.Addr, heard record) (changed bool, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	end, isMember := m.expiry[pod][heard.group]
	switch {
	case isMember && heard.joined:
		m.expiry[pod][heard.group] = now.Add(membershipTime)
		return false, nil
	case isMember:
		m.expiry[pod][heard.group], m.toAsk[heard.group] = earliest(end, now.Add(answerPatience)), true
		return true, nil
	case !heard.joined:
		return false, nil
	case m.expiry[pod] == nil && len(m.expiry) >= maxMembers:
		return false, fmt.Errorf("%d pods of one node may join groups", maxMembers)
	case len(m.expiry[pod]) >= maxPodGroups:
		return false, fmt.Errorf("a pod may join %d groups", maxPodGroups)
	case m.sizes[heard.group] == 0 && len(m.sizes) >= maxNodeGroups:
		return false, fmt.Errorf("the pods of one node may join %d groups, so move some to another", maxNodeGroups)
	}
	if m.expiry[pod] == nil {
		m.expiry[pod] = map[netip.Addr]time.Time{}
	}
	m.expiry[pod][heard.group] = now.Add(membershipTime)
	m.sizes[heard.group]++
	return true, nil
}

func (m *members) askAll() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.toAsk[netip.IPv4Unspecified()] = true
}

// review drops the memberships that have expired or whose pod has gone. It returns
// the groups that are left, and those for which to send a query now.
func (m *members) review(now time.Time, exists func(pod netip.Addr) bool) (groups, queries []netip.Addr) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for pod, joined := range m.expiry {
		gone := !exists(pod)
		for group, end := range joined {
			if gone {
				// With an older IGMP, another member may have left the answers to this pod.
				m.toAsk[group] = true
			}
			if gone || !end.After(now) {
				delete(joined, group)
				m.sizes[group]--
			}
		}
		if len(joined) == 0 {
			delete(m.expiry, pod)
		}
	}
	maps.DeleteFunc(m.sizes, func(_ netip.Addr, size int) bool { return size == 0 })
	if m.toAsk[netip.IPv4Unspecified()] || len(m.sizes) > 0 && now.Sub(m.askedAll) >= queryInterval {
		queries, m.askedAll = []netip.Addr{netip.IPv4Unspecified()}, now
	} else {
		queries = slices.SortedFunc(maps.Keys(m.toAsk), netip.Addr.Compare)
	}
	clear(m.toAsk)
	return slices.SortedFunc(maps.Keys(m.sizes), netip.Addr.Compare), queries
}

// nextDue is the time of the next review, or zero without members.
func (m *members) nextDue() (due time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, joined := range m.expiry {
		for _, end := range joined {
			due = earliest(due, end)
		}
		due = earliest(due, m.askedAll.Add(queryInterval))
	}
	return due
}

// earliest takes the zero time for never.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

func sortedSet(addresses []netip.Addr) []netip.Addr {
	return slices.Compact(slices.SortedFunc(slices.Values(addresses), netip.Addr.Compare))
}
