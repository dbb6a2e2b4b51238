// Package options turns flags, the environment and config files into a Config.
//
// Each option is one entry in a table_*.go file, and that entry feeds the
// command line, the file, the help and the reference page. To add one, write
// its entry, delete its row from table_lacking.go, and run go generate here.
package options

//go:generate go run ../../scripts/gendocs ../../docs

import "knarr/pkg/daemons/config"

// Role is what a host runs as.
type Role int

// The roles.
const (
	Server Role = iota
	Agent
)

// String returns the name of the role's subcommand.
func (r Role) String() string {
	if r == Agent {
		return "agent"
	}
	return "server"
}

// Config is everything that the user can set, with defaults filled in.
type Config struct {
	Control config.Control
	Node    config.Node
	Log     Log
	// EnablePprof has each child serve Go's profiles.
	EnablePprof bool
}

// ControlFor returns the control plane's settings, or nil for an agent, which has none.
func (c *Config) ControlFor(role Role) *config.Control {
	if role == Agent {
		return nil
	}
	return &c.Control
}

// Log says how much to log.
type Log struct {
	Debug bool
	// Verbosity and VModule are klog's -v and -vmodule.
	Verbosity int
	VModule   string
}

func (c *Config) setDefaults() {
	c.Control.SetDefaults()
	c.Node.SetDefaults()
}
