package tunnel

import (
	"io"
	"sync/atomic"
	"time"

	"github.com/hashicorp/yamux"
)

// maxSilence counts seconds.
const maxSilence = 3

// heardConn notes any traffic, so that a busy tunnel is not taken for a dead one.
type heardConn struct {
	io.ReadWriteCloser
	heard atomic.Bool
}

func (c *heardConn) Read(into []byte) (int, error) {
	n, err := c.ReadWriteCloser.Read(into)
	c.heard.Store(true)
	return n, err
}

// closeWhenSilent gives a server up quickly, but only while there is another to turn to.
func closeWhenSilent(mux *yamux.Session, conn *heardConn, hasOthers func() bool) {
	for silence := 0; ; {
		if silence++; conn.heard.Swap(false) || !hasOthers() {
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
