package tunnel

import (
	"io"
	"sync/atomic"
	"time"

	"github.com/hashicorp/yamux"
)

// maxSilence is how many seconds a server may send nothing.
const maxSilence = 3

// activityConn notes any traffic, so that a busy tunnel is not taken for a dead one.
type activityConn struct {
	io.ReadWriteCloser
	active atomic.Bool
}

func (c *activityConn) Read(into []byte) (int, error) {
	n, err := c.ReadWriteCloser.Read(into)
	c.active.Store(true)
	return n, err
}

// closeWhenSilent gives a server up quickly, but only while there is another to turn to.
func closeWhenSilent(mux *yamux.Session, conn *activityConn, hasOthers func() bool) {
	for silence := 0; ; {
		silence++
		if conn.active.Swap(false) || !hasOthers() {
			silence = 0
		}
		if silence == maxSilence {
			mux.Close()
			return
		}
		wait := 3 * time.Second
		if hasOthers() {
			wait = time.Second
			go func() { _, _ = mux.Ping() }() // only the answer's arrival counts
		}
		select {
		case <-mux.CloseChan():
			return
		case <-time.After(wait):
		}
	}
}
