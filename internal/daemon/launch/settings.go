package launch

import (
	"errors"

	"knarr/internal/daemon/child"
	"knarr/internal/options"
)

// CheckSettings is the part of a start's own refusals that needs nothing of the host but files.
// knowsCluster says that the node has the cluster's settings.
func CheckSettings(cfg options.Config, knowsCluster bool) error {
	l := &launcher{spec: child.Spec{Config: cfg}}
	var errs []error
	if !cfg.Control.DisableAgent {
		errs = append(errs, l.findCredentialProviders())
	}
	if knowsCluster {
		errs = append(errs, checkNetwork(&cfg.Node))
	}
	return errors.Join(errs...)
}
