package footprint

import "knarr/internal/host"

const (
	// A start is heavy, but what it makes stays. It ends at the first rest, or past what any start allocates.
	startBytes = 640 << 20
	// A heap that has had this much room is worth two collections to shrink.
	roomyGCPercent = 75
	// So is one that has lost this share of its objects, as when caches expire after a burst.
	lostShare = 16
)

// heap chooses how much room the heap gets.
type heap struct {
	keeps, code int64
	started     bool
	// percent is GOGC. highest is its peak, and mostLive that of the live bytes, since the heap was last shrunk.
	percent, highest int
	mostLive         int64
}

func (h *heap) isFilling(now usage) bool { return !h.started && now.live < h.keeps }

// choose sets percent, and reports whether to give memory back now. It looks at
// the host's memory only after a collection, or before it gives more room.
func (h *heap) choose(load load, now usage, collected bool, look func() host.Memory) (shrink bool) {
	h.mostLive = max(h.mostLive, now.live)
	shrink = load.resting && (!h.started || h.highest >= roomyGCPercent || h.mostLive-now.live > max(now.live/lostShare, 4<<20))
	h.started = h.started || load.resting || now.allocated > startBytes
	wanted := load.gcPercent()
	if !h.started {
		wanted = now.percentFor(h.keeps - now.live)
	}
	if collected || wanted > h.percent {
		memory := look()
		shrink = shrink || now.hoards(memory, h.code)
		wanted = min(wanted, now.affordablePercent(memory, h.code))
	}
	h.percent, h.highest = wanted, max(h.highest, wanted)
	if shrink {
		h.highest, h.mostLive = 0, 0
	}
	return shrink
}
