package enroll

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
	"time"

	"knarr/internal/base/retry"
	"knarr/internal/protocol/tunnel"
)

const (
	// tunnelWait is how long a connection waits for a tunnel to come up.
	tunnelWait     = 5 * time.Second
	forwardTimeout = 2 * time.Second
)

// Listen opens the local port on which the node's components reach the API.
func (u *Uplink) Listen() (net.Listener, error) {
	listener, err := net.Listen("tcp", net.JoinHostPort("127.0.0.1", strconv.Itoa(u.node.LBServerPort)))
	if err != nil {
		return nil, fmt.Errorf("%w: free the port, or change --lb-server-port", err)
	}
	return listener, nil
}

// Balance passes each connection, TLS intact, to a server whose tunnel is up,
// which shows that it is alive and genuine. It returns when ctx ends.
func (u *Uplink) Balance(ctx context.Context, listener net.Listener) error {
	context.AfterFunc(ctx, func() { listener.Close() })
	for {
		conn, err := listener.Accept()
		if err != nil {
			return err
		}
		go u.forward(ctx, conn)
	}
}

func (u *Uplink) forward(ctx context.Context, client net.Conn) {
	defer client.Close()
	for deadline := time.Now().Add(tunnelWait); time.Now().Before(deadline); {
		if server, session := u.pick(); session != nil {
			if conn, err := (&net.Dialer{Timeout: forwardTimeout}).DialContext(session, "tcp", server); err == nil {
				// A connection to a server that has died would otherwise hang on.
				defer context.AfterFunc(session, func() { conn.Close() })()
				tunnel.Splice(client, conn)
				return
			}
		}
		if !retry.Pause(ctx, firstRetry/4) {
			return
		}
	}
}

func (u *Uplink) pick() (server string, session context.Context) {
	u.mu.Lock()
	defer u.mu.Unlock()
	up := u.connectedServers()
	if len(up) == 0 {
		return "", nil
	}
	server = up[rand.IntN(len(up))]
	return server, u.links[server].session
}
