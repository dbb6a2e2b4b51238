package launch

import (
	"errors"

	"knarr/internal/options"
)

// CheckSettings makes those of a start's checks that only read files.
// knowsCluster says that the node has the cluster's settings.
func CheckSettings(cfg options.Config, knowsCluster bool) error {
	l := &launcher{spec: Spec{Config: cfg}}
	var errs []error
	if !cfg.Control.DisableAgent {
		errs = append(errs, l.findCredentialProviders())
	}
	if knowsCluster {
		errs = append(errs, checkNetwork(&cfg.Node))
	}
	return errors.Join(errs...)
}
