package egress

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
)

// echoOrFail stands in for the network: good.example echoes, and all else fails.
func echoOrFail(_ context.Context, target string) (net.Conn, error) {
	if target != "good.example:443" {
		return nil, errors.New("no way\r\nto " + target)
	}
	near, far := net.Pipe()
	go func() { _, _ = io.Copy(far, far) }()
	return near, nil
}

// The proxy here is the handler that serves the apiserver, so this tests both ends of CONNECT.
func TestConnect(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Proxy-Authorization") != "Basic YTpiQGM=" {
			w.WriteHeader(http.StatusProxyAuthRequired)
			return
		}
		dialer(echoOrFail).ServeHTTP(w, r)
	}))
	defer server.Close()
	login := url.UserPassword("a", "b@c")
	for _, c := range []struct {
		scheme       string
		login        *url.Userinfo
		target, want string
	}{
		{"http", login, "good.example:443", "ping"},
		{"http", login, "bad.example:443", ": 502 no way to bad.example:443"},
		{"http", nil, "good.example:443", ": 407 Proxy Authentication Required"},
		{"socks5", login, "good.example:443", "cannot use a socks5 proxy: add good.example:443 to NO_PROXY"},
	} {
		proxy := &url.URL{Scheme: c.scheme, User: c.login, Host: server.Listener.Addr().String()}
		conn, err := dialThrough(t.Context(), proxy, c.target)
		got := fmt.Sprint(err)
		if err == nil {
			fmt.Fprint(conn, "ping")
			echo, _ := io.ReadAll(io.LimitReader(conn, 4))
			got = string(echo)
			conn.Close()
		}
		if !strings.HasSuffix(got, c.want) {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}
