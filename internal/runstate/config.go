package runstate

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"syscall"

	"knarr/internal/atomicfile"
	"knarr/internal/datadir"
	"knarr/internal/options"
)

// RotationSignal has a running knarr start its children again, with new certificates.
const RotationSignal = syscall.SIGUSR1

const configFile = datadir.RunDir + "/private/config.json"

// PublishConfig lets commands use a server's datastore as it does, whatever flags it was given.
func PublishConfig(cfg options.Config) error {
	text, err := json.Marshal(cfg)
	if err := errors.Join(err, os.MkdirAll(filepath.Dir(configFile), 0o700)); err != nil {
		return err
	}
	return atomicfile.Write(configFile, text, 0o600)
}

// Config returns that of a server whose children have been started.
func (s State) Config() (cfg *options.Config, found bool) {
	text, _ := os.ReadFile(configFile)
	found = s.Running && s.Role == options.Server.String() && len(s.Children) > 0 && json.Unmarshal(text, &cfg) == nil
	return cfg, found
}
