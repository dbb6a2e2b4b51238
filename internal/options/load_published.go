package options

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"

	"knarr/internal/base/atomicfile"
	"knarr/internal/host/datadir"
	"knarr/internal/host/runstate"
)

const publishedFile = datadir.RunDir + "/private/config.json"

// Publish lets commands use a server's datastore as it does, whatever flags it was given.
func Publish(cfg Config) error {
	text, err := json.Marshal(cfg)
	if err := errors.Join(err, os.MkdirAll(filepath.Dir(publishedFile), 0o700)); err != nil {
		return err
	}
	return atomicfile.Write(publishedFile, text, 0o600)
}

// Published returns the configuration of a server whose children have been started.
func Published(s runstate.State) (cfg *Config, found bool) {
	text, _ := os.ReadFile(publishedFile)
	found = s.Running && s.Role == Server.String() && len(s.Children) > 0 && json.Unmarshal(text, &cfg) == nil
	return cfg, found
}
