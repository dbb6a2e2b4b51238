package footprint

import (
	"os"
	"strconv"
	"time"
)

// quietSlack lets the kernel end many timed waits with one wake-up. Waits for input are not delayed.
const quietSlack = 20 * time.Millisecond

// timerSlack is how late the kernel may end this process's timed waits.
type timerSlack struct{ usual []byte }

func newTimerSlack() timerSlack {
	usual, _ := os.ReadFile("/proc/self/timerslack_ns")
	return timerSlack{usual}
}

func (s timerSlack) widen()   { s.set([]byte(strconv.FormatInt(quietSlack.Nanoseconds(), 10))) }
func (s timerSlack) restore() { s.set(s.usual) }

// set goes on until it finds no new thread, since a thread inherits the slack of the one that made it.
func (s timerSlack) set(nanoseconds []byte) {
	done := map[string]bool{}
	for more := len(s.usual) > 0; more; {
		more = false
		threads, _ := os.ReadDir("/proc/self/task")
		for _, thread := range threads {
			if id := thread.Name(); !done[id] {
				// It fails for a thread that has ended, and without CAP_SYS_NICE.
				_ = os.WriteFile("/proc/"+id+"/timerslack_ns", nanoseconds, 0)
				done[id], more = true, true
			}
		}
	}
}
