package netprobe

// sizesPerRound trades packets for time: a lost packet shows only by a timeout,
// so halving the range would take eleven of those.
const sizesPerRound = 12

// searchMTU finds the largest size that arrives, given that smallPacket does.
// send returns the largest of the sizes that arrived, or 0.
func searchMTU(assumed func() int, send func(sizes []int) int) int {
	full := max(assumed(), smallPacket)
	passed, lost := max(send([]int{full}), smallPacket), full
	for {
		full = assumed()
		lost = min(lost, full+1)
		if passed+1 >= lost {
			return passed
		}
		step := (lost - passed + sizesPerRound - 1) / sizesPerRound
		var sizes []int
		for size := passed + step; size < lost; size += step {
			sizes = append(sizes, size)
		}
		// The full size gets another chance in each round, so that a moment of
		// loss is not taken for a black hole.
		passed = max(passed, send(append(sizes, full)))
		lost = min(lost, passed+step)
	}
}
