package options

import (
	"os"
	"path/filepath"

	"knarr/internal/base/atomicfile"
	"knarr/internal/host/datadir"
	"knarr/internal/host/runstate"
)

const publishedFile = datadir.RunDir + "/private/config.json"

// Publish lets commands use a server's datastore as it does, whatever flags it was given.
func Publish(cfg Config) error {
	if err := os.MkdirAll(filepath.Dir(publishedFile), 0o700); err != nil {
		return err
	}
	return atomicfile.WriteJSON(publishedFile, cfg)
}

// Published returns the configuration of a server whose children have been started.
func Published(s runstate.State) (cfg *Config, found bool) {
	if !s.Running || s.Role != Server.String() || len(s.Children) == 0 {
		return nil, false
	}
	return atomicfile.ReadJSON[*Config](publishedFile)
}
