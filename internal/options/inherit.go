package options

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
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
	text, err := json.Marshal(a)
	if err != nil {
		return err
	}
	return atomicfile.Write(agreementFile(control), text, 0o600)
}

// ServerID tells this server from one that had its name, and is made at first use.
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
	var last Agreement
	if text, _ := os.ReadFile(agreementFile(&c.Control)); json.Unmarshal(text, &last) != nil {
		last = Agreement{}
	}
	next, _, err := last.With(savedID(&c.Control), c.Control.ClusterWide, false)
	if err != nil || next.InEffect.Equal(c.Control.ClusterWide) {
		return next.InEffect, err
	}
	return next.InEffect, c.Take(next.InEffect)
}

// Take replaces all cluster-wide options, and checks them against this server's own.
func (c *Config) Take(values Shared) error {
	problems := []error{c.adopt(values)}
	config.Validate(&c.Control, &c.Node, func(message string, _ ...string) {
		problems = append(problems, errors.New("with the settings that this server takes from the cluster, "+message))
	})
	return errors.Join(problems...)
}

// adopt passes over the options of a newer version.
func (c *Config) adopt(values Shared) error {
	t := &target{Config: *c}
	derived := &t.Control
	derived.ClusterIPRange, derived.ServiceIPRange, derived.ClusterDNS = netip.Prefix{}, netip.Prefix{}, netip.Addr{}
	derived.Skips, derived.NoCoreDNS = nil, false
	for _, opt := range newTable(t) {
		if !opt.clusterWide {
			continue
		}
		opt.value.clear()
		for _, text := range values[opt.name] {
			if err := opt.value.set(text); err != nil {
				return fmt.Errorf("the cluster's %s is not valid in this version (%w): upgrade this server", opt.name, err)
			}
		}
	}
	t.Control.SetDefaults()
	*c = t.Config
	return nil
}
