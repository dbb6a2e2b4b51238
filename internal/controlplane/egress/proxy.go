package egress

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"time"

	"golang.org/x/net/http/httpproxy"

	"knarr/internal/protocol/tunnel"
)

// takeOverProxy stops this process's HTTP clients from using the proxy, and
// returns a dialer that uses it for what lies outside the cluster; nil if none
// is set. NO_PROXY cannot do this, as it would have to list every node.
func takeOverProxy() (dialer, error) {
	settings := httpproxy.FromEnvironment()
	if settings.HTTPSProxy == "" && settings.HTTPProxy == "" {
		return nil, nil
	}
	// net/http reads the variables once. They are put back for Helm jobs to inherit.
	if err := os.Setenv("NO_PROXY", "*"); err != nil {
		return nil, err
	}
	_, err := http.ProxyFromEnvironment(&http.Request{URL: &url.URL{Scheme: "https", Host: "kubernetes"}})
	proxyFor := settings.ProxyFunc()
	return func(ctx context.Context, target string) (net.Conn, error) {
		proxy, err := proxyFor(&url.URL{Scheme: "https", Host: target})
		switch {
		case err != nil:
			return nil, err
		case proxy == nil:
			return dialDirectly(ctx, target)
		}
		return dialThrough(ctx, proxy, target)
	}, errors.Join(err, os.Setenv("NO_PROXY", settings.NoProxy))
}

func dialThrough(ctx context.Context, proxy *url.URL, target string) (net.Conn, error) {
	usualPort, supported := map[string]string{"http": "80", "https": "443"}[proxy.Scheme]
	if !supported {
		return nil, fmt.Errorf("the API cannot use a %s proxy: add %s to NO_PROXY", proxy.Scheme, target)
	}
	conn, err := dialDirectly(ctx, net.JoinHostPort(proxy.Hostname(), cmp.Or(proxy.Port(), usualPort)))
	if err != nil {
		return nil, err
	}
	if proxy.Scheme == "https" {
		conn = tls.Client(conn, &tls.Config{ServerName: proxy.Hostname()})
	}
	if err := connect(conn, proxy, target); err != nil {
		conn.Close()
		return nil, fmt.Errorf("the proxy %s: %w", proxy.Host, err)
	}
	return conn, nil
}

func connect(conn net.Conn, proxy *url.URL, target string) error {
	request := &http.Request{
		Method: http.MethodConnect, URL: &url.URL{Opaque: target}, Host: target, Header: http.Header{},
	}
	if proxy.User != nil {
		password, _ := proxy.User.Password()
		login := base64.StdEncoding.EncodeToString([]byte(proxy.User.Username() + ":" + password))
		request.Header.Set("Proxy-Authorization", "Basic "+login)
	}
	if err := errors.Join(conn.SetDeadline(time.Now().Add(tunnel.DialTimeout)), request.Write(conn)); err != nil {
		return err
	}
	// Nothing is lost in the buffer: a TLS server waits for its client to speak.
	response, err := http.ReadResponse(bufio.NewReader(conn), request)
	if err != nil {
		return err
	}
	if response.StatusCode != http.StatusOK {
		return errors.New(response.Status)
	}
	return conn.SetDeadline(time.Time{})
}
