package options

import (
	"cmp"
	"strings"

	"knarr/internal/host/datadir"
	"knarr/pkg/daemons/config"
)

// setDefaults fills the fields that no source has set. The values are in pkg/daemons/config.
func (c *Config) setDefaults() {
	if c.Node.AgentConfig.Rootless {
		// An ordinary user cannot write to the usual places.
		c.Node.DataDir = cmp.Or(c.Node.DataDir, datadir.UserDataDir())
		c.Control.DataDir = c.Node.DataDir
		c.Control.KubeConfigOutput = cmp.Or(c.Control.KubeConfigOutput, datadir.UserKubeconfig())
	}
	c.Control.SetDefaults()
	c.Node.SetDefaults()
}

// defaultsTable is a table whose options hold their defaults.
func defaultsTable() table {
	t := &target{}
	t.setDefaults()
	return newTable(t)
}

// describeDefault is meaningful on the options of a defaultsTable.
func (o *option) describeDefault() string {
	switch {
	case o.defaultText != "":
		return o.defaultText
	case o.preset != "":
		return o.preset
	}
	return strings.Join(o.value.get(), ",")
}

// impliedByProfile names the options that the profile switches on.
func (l *loader) impliedByProfile() []string {
	if l.Node.AgentConfig.Profile != config.ProfileCIS {
		return nil
	}
	implied := []string{"protect-kernel-defaults"}
	if l.role == Server && l.Control.EncryptSecrets {
		implied = append(implied, "secrets-encryption")
	}
	return implied
}
