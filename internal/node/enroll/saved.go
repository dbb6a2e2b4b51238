package enroll

import (
	"cmp"
	"context"
	"encoding/json"
	"net"
	"net/http"
	"net/url"
	"path/filepath"
	"slices"

	"knarr/internal/base/atomicfile"
	"knarr/internal/protocol/join"
	"knarr/pkg/daemons/config"
)

// An agent remembers the cluster's settings and servers, so that it can start
// while they are away. A damaged file counts as absent.

func settingsFile(node *config.Node) string {
	return filepath.Join(node.AgentDir(), "etc", "cluster-settings.json")
}

func serversFile(node *config.Node) string {
	return filepath.Join(node.AgentDir(), "etc", "servers.json")
}

// FetchSettings asks a server for the cluster-wide settings, and remembers them.
func (c *Client) FetchSettings(ctx context.Context) (join.Settings, error) {
	var settings join.Settings
	body, err := c.ask(ctx, http.MethodGet, join.SettingsPath, nil)
	if err != nil {
		return settings, err
	}
	if err := json.Unmarshal(body, &settings); err != nil {
		return settings, err
	}
	return settings, atomicfile.Write(settingsFile(c.node), body, 0o600)
}

// RememberedSettings returns the settings of the cluster that the node has joined.
func (c *Client) RememberedSettings() (settings join.Settings, found bool) {
	settings, found = SavedSettings(c.node)
	return settings, found && c.HasCertificates()
}

// SavedSettings returns the settings that a server last gave.
func SavedSettings(node *config.Node) (settings join.Settings, found bool) {
	settings, _ = atomicfile.ReadJSON[join.Settings](settingsFile(node))
	return settings, len(settings.ClusterCIDRs) > 0
}

// Servers returns host:port of the server given to join, then of those remembered.
func Servers(node *config.Node) []string {
	var servers []string
	if given, err := url.Parse(node.ServerAddress); err == nil {
		servers = append(servers, net.JoinHostPort(given.Hostname(), cmp.Or(given.Port(), "443")))
	}
	remembered, _ := atomicfile.ReadJSON[[]string](serversFile(node))
	isGiven := func(server string) bool { return slices.Contains(servers, server) }
	return append(servers, slices.DeleteFunc(remembered, isGiven)...)
}

// RememberServers replaces the remembered servers.
func RememberServers(node *config.Node, servers []string) error {
	return atomicfile.WriteJSON(serversFile(node), servers)
}
