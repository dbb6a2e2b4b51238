package lab

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"time"
)

// Network lets the test process use the network stack of a host or the gateway.
// Addresses must be numeric, since the machine's resolver is outside the lab.
// Unix sockets are for hosts only: the gateway has no files of its own.
type Network struct {
	t          T
	namespaces namespaces
}

// Do calls f as if on the host or gateway, for example to use netlink there.
// Goroutines that f starts are not there, and f must not end the test.
func (n *Network) Do(f func() error) error { return n.namespaces.do(f) }

// Dial connects from this network stack. It fits http.Transport.DialContext.
func (n *Network) Dial(ctx context.Context, network, address string) (conn net.Conn, err error) {
	if err := checkNumeric(network, address); err != nil {
		return nil, err
	}
	err = n.Do(func() error {
		// A fallback would race a second socket on a thread outside the lab.
		conn, err = (&net.Dialer{FallbackDelay: -1}).DialContext(ctx, network, address)
		return err
	})
	return conn, err
}

// Listen accepts streams until the test ends.
func (n *Network) Listen(network, address string) net.Listener {
	n.t.Helper()
	return listen(n, net.Listen, network, address)
}

// ListenPacket receives datagrams until the test ends.
func (n *Network) ListenPacket(network, address string) net.PacketConn {
	n.t.Helper()
	return listen(n, net.ListenPacket, network, address)
}

func listen[S io.Closer](n *Network, open func(network, address string) (S, error), network, address string) S {
	n.t.Helper()
	must(n.t, "listen", checkNumeric(network, address))
	var socket S
	must(n.t, "listen", n.Do(func() (err error) {
		socket, err = open(network, address)
		return err
	}))
	if unixListener, ok := io.Closer(socket).(*net.UnixListener); ok {
		// Close runs outside the host, where the same path is the machine's.
		unixListener.SetUnlinkOnClose(false)
	}
	n.t.Cleanup(func() { discard(socket) })
	return socket
}

// Serve answers HTTP on a TCP address until the test ends.
func (n *Network) Serve(address string, handler http.Handler) {
	n.t.Helper()
	listener := n.Listen("tcp", address)
	server := &http.Server{Handler: handler, ReadHeaderTimeout: Patience}
	n.t.Cleanup(func() { discard(server) })
	go func() { _ = server.Serve(listener) }() // it always ends with an error, when closed
}

// HTTPClient makes a new connection for each request, so each one tests the
// path afresh.
func (n *Network) HTTPClient() *http.Client {
	return &http.Client{
		Transport: &http.Transport{DialContext: n.Dial, DisableKeepAlives: true},
		Timeout:   5 * time.Second,
	}
}

// Get returns the body at a URL. Any status but 200 is an error.
func (n *Network) Get(url string) (string, error) {
	response, err := n.HTTPClient().Get(url)
	if err != nil {
		return "", err
	}
	defer discard(response.Body)
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("get %s: %s: %s", url, response.Status, body)
	}
	return string(body), err
}

func checkNumeric(network, address string) error {
	if strings.HasPrefix(network, "unix") {
		return nil
	}
	host, _, err := net.SplitHostPort(address)
	if err == nil && host != "" {
		_, err = netip.ParseAddr(host)
	}
	if err != nil {
		return fmt.Errorf("the lab needs a numeric address, not %q: %w", address, err)
	}
	return nil
}
