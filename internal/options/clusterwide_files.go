package options

import (
	"os"
	"path/filepath"
	"strings"

	"knarr/internal/base/atomicfile"
	"knarr/internal/protocol/token"
	"knarr/pkg/daemons/config"
)

// A server keeps a copy of the agreement, since it needs the settings before it
// has a datastore. The control plane corrects a copy that is lost or outdated.

func agreementFile(control *config.Control) string {
	return filepath.Join(control.ServerDir(), "cred", "settings.json")
}

func idFile(control *config.Control) string {
	return filepath.Join(control.ServerDir(), "cred", "server-id")
}

// Remember saves the server's copy.
func (a Agreement) Remember(control *config.Control) error {
	return atomicfile.WriteJSON(agreementFile(control), a)
}

// ServerID distinguishes this server from an earlier one of the same name. It is made at first use.
func ServerID(control *config.Control) (string, error) {
	if id := savedID(control); id != "" {
		return id, nil
	}
	id := token.NewSecret()
	return id, atomicfile.Write(idFile(control), []byte(id+"\n"), 0o600)
}

func savedID(control *config.Control) string {
	text, _ := os.ReadFile(idFile(control))
	return strings.TrimSpace(string(text))
}

// Inherit completes a server's configuration with the cluster's settings as it
// last saw them, and returns those that are then in effect.
func (c *Config) Inherit() (Shared, error) {
	last, _ := atomicfile.ReadJSON[Agreement](agreementFile(&c.Control))
	next, _, err := last.With(savedID(&c.Control), c.Control.ClusterWide, false)
	if err != nil || next.InEffect.Equal(c.Control.ClusterWide) {
		return next.InEffect, err
	}
	return next.InEffect, c.Take(next.InEffect)
}
