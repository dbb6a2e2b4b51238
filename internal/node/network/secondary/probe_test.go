package secondary

import (
	"net"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"knarr/internal/node/network/neighbour"
)

func TestOneOfTwoRivalsGetsTheAddress(t *testing.T) {
	for lead := -time.Second; lead <= time.Second; lead += 50 * time.Millisecond {
		synctest.Test(t, func(t *testing.T) {
			var mu sync.Mutex
			var listening, holds [2]bool
			macs := [2]net.HardwareAddr{{2, 0, 0, 0, 0, 1}, {2, 0, 0, 0, 0, 2}}
			heard := [2]chan neighbour.Message{make(chan neighbour.Message, 99), make(chan neighbour.Message, 99)}
			locked := func(do func()) {
				mu.Lock()
				defer mu.Unlock()
				do()
			}
			var rivals sync.WaitGroup
			for own, delay := range []time.Duration{time.Second, time.Second + lead} {
				other := 1 - own
				probe := func() error {
					locked(func() {
						if holds[other] {
							heard[own] <- neighbour.Message{Sender: macs[other]}
						} else if listening[other] {
							heard[other] <- neighbour.Message{Sender: macs[own], IsProbe: true}
						}
					})
					return nil
				}
				rivals.Go(func() {
					time.Sleep(delay)
					locked(func() { listening[own] = true })
					err := contend(t.Context(), macs[own], probe, heard[own])
					// The address is not on the interface at once.
					time.Sleep(probeInterval)
					locked(func() { holds[own] = err == nil })
				})
			}
			rivals.Wait()
			if holds[0] == holds[1] {
				t.Errorf("with a lead of %s, the holders are %v", lead, holds)
			}
		})
	}
}
