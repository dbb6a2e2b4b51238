// Package enroll is the node's side of joining: it verifies the server, then
// fetches the cluster's settings and the node's certificates.
package enroll

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"knarr/internal/join"
	"knarr/internal/retry"
	"knarr/internal/token"
	"knarr/pkg/daemons/config"
)

const requestTimeout = 15 * time.Second

// Client talks to a server that it has verified.
type Client struct {
	server string
	token  token.Token
	http   *http.Client
}

// Connect returns a client for the node's server. It sets node.CACerts, unless
// already known, to the server's CA once that matches the token's hash.
func Connect(ctx context.Context, node *config.Node) (*Client, error) {
	parsed, err := token.Parse(node.Token)
	if err != nil {
		return nil, retry.Permanent(err)
	}
	client := &Client{server: strings.TrimRight(node.ServerAddress, "/"), token: parsed}
	bundle := node.CACerts
	if len(bundle) == 0 {
		// Nothing secret is sent here, and the hash verifies what comes back.
		unverified := &Client{server: client.server, http: httpClient(&tls.Config{InsecureSkipVerify: true})}
		if bundle, err = unverified.call(ctx, http.MethodGet, join.CACertsPath, nil); err != nil {
			return nil, err
		}
	}
	if hash := token.HashCA(bundle); parsed.CAHash != "" && hash != parsed.CAHash {
		return nil, retry.Permanent(fmt.Errorf("the CA of %s (hash %.12s) is not the one in the token (%.12s): "+
			"check --server, or take the token from that server's server/agent-token", client.server, hash, parsed.CAHash))
	}
	roots, err := token.Pinned(bundle)
	if err != nil {
		return nil, fmt.Errorf("%s did not answer with a CA certificate: is it a knarr server? %w", client.server, err)
	}
	node.CACerts = bundle
	client.http = httpClient(&tls.Config{RootCAs: roots})
	return client, nil
}

// Settings fetches the cluster-wide settings.
func (c *Client) Settings(ctx context.Context) (join.Settings, error) {
	var settings join.Settings
	body, err := c.call(ctx, http.MethodGet, join.SettingsPath, nil)
	if err != nil {
		return settings, err
	}
	return settings, json.Unmarshal(body, &settings)
}

// httpClient uses no proxy and follows no redirect: the token goes to the
// verified server and nowhere else.
func httpClient(trust *tls.Config) *http.Client {
	return &http.Client{
		Timeout:       requestTimeout,
		Transport:     &http.Transport{TLSClientConfig: trust, DisableKeepAlives: true},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

func (c *Client) call(ctx context.Context, method, path string, body []byte) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, c.server+path, bytes.NewReader(body))
	if err != nil {
		return nil, retry.Permanent(err)
	}
	if c.token.Secret != "" {
		request.SetBasicAuth(c.token.User, c.token.Secret)
	}
	response, err := c.http.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(io.LimitReader(response.Body, join.MaxMessageBytes))
	if err != nil || response.StatusCode == http.StatusOK {
		return answer, err
	}
	refusal := fmt.Sprintf("%s refused: %.500s", c.server, bytes.TrimSpace(answer))
	switch response.StatusCode {
	case http.StatusUnauthorized, http.StatusForbidden, http.StatusBadRequest:
		return nil, retry.Permanent(errors.New(refusal))
	}
	return nil, fmt.Errorf("%s (%s)", refusal, response.Status)
}
