package tunnel

import (
	"io"
	"net"
	"time"
)

// lingerTime is how long one side may go on sending after the other has finished.
const lingerTime = time.Minute

// Splice copies between two connections in both directions, and closes them.
func Splice(a, b net.Conn) {
	defer a.Close()
	defer b.Close()
	ended := make(chan error, 2)
	forward := func(to, from net.Conn) {
		_, err := io.Copy(to, from)
		if half, ok := to.(interface{ CloseWrite() error }); ok && err == nil {
			err = half.CloseWrite()
		}
		ended <- err
	}
	go forward(a, b)
	go forward(b, a)
	if err := <-ended; err == nil {
		select {
		case <-ended: //nolint:errcheck // both are closed either way
		case <-time.After(lingerTime):
		}
	}
	// A stream's Close does not interrupt its reader.
	_, _ = a.SetDeadline(time.Now()), b.SetDeadline(time.Now())
}
