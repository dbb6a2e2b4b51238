package routes

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"knarr/internal/protocol/join"
	"knarr/internal/protocol/tunnel"
)

// connect turns a node's request into its tunnel. No token will do for that.
func (r *Routes) connect(w http.ResponseWriter, request *http.Request) {
	switch isNode, err := r.isNode(request); {
	case err != nil:
		unavailable(w, err)
		return
	case !isNode:
		http.Error(w, "this host is not that node; "+
			"if its Node was deleted, restart knarr with a valid token to join again", http.StatusUnauthorized)
		return
	case request.Header.Get("Upgrade") != tunnel.Protocol:
		http.Error(w, "this server's tunnel speaks "+tunnel.Protocol, http.StatusBadRequest)
		return
	}
	admitted, done, err := r.gate.Admit(context.WithoutCancel(request.Context()), clientCertificate(request), false)
	if err != nil {
		unavailable(w, err)
		return
	}
	defer done()
	conn, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		http.Error(w, "the tunnel needs HTTP/1.1", http.StatusBadRequest)
		return
	}
	if acceptUpgrade(conn, tunnel.Protocol) == nil {
		if session, err := tunnel.NewSession(conn); err == nil {
			r.router.Attach(request.Header.Get(join.NodeNameHeader), session)
			defer context.AfterFunc(admitted, session.Close)()
			<-session.Done()
			return
		}
	}
	conn.Close()
}

// acceptUpgrade answers on a hijacked connection, and lifts the HTTP server's deadlines from it.
func acceptUpgrade(conn net.Conn, protocol string) error {
	_, err := fmt.Fprintf(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: %s\r\n\r\n", protocol)
	return errors.Join(err, conn.SetDeadline(time.Time{}))
}
