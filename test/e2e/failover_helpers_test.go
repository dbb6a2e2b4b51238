//go:build e2e

package e2e

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"syscall"
	"testing"
	"time"

	"knarr/test/lab"
)

func killChild(t *testing.T, host *lab.Host, name string) {
	t.Helper()
	host.Signal(childOf(t, host, name).PID, syscall.SIGKILL)
}

// balanced are clients that each keep a connection through an agent's balancer.
type balanced []*http.Client

// agentConnections opens them until one has reached a given server.
func (c *trio) agentConnections(t *testing.T, reach *server) (clients balanced) {
	t.Helper()
	lab.Eventually(t, "a connection to "+reach.Name, func() error {
		client := &http.Client{Transport: &http.Transport{DialContext: c.agent.Dial,
			TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}}
		names, err := pingThrough(t.Context(), client)
		if err != nil || !slices.Contains(names, reach.Name) {
			return errors.Join(err, fmt.Errorf("it reached %v", names))
		}
		clients = append(clients, client)
		return nil
	})
	return clients
}

// pingThrough returns the names in the server's certificate.
func pingThrough(ctx context.Context, client *http.Client) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodHead, "https://127.0.0.1:6444/ping", nil)
	if err != nil {
		return nil, err
	}
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	return response.TLS.PeerCertificates[0].DNSNames, response.Body.Close()
}

func (b balanced) awaitAllServed(t *testing.T) {
	t.Helper()
	for _, client := range b {
		lab.Eventually(t, "an answer through the balancer", func() error {
			_, err := pingThrough(t.Context(), client)
			return err
		})
	}
}
