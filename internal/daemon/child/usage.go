package child

import (
	"knarr/internal/controlplane/usage"
	"knarr/internal/upstream"
	"knarr/pkg/daemons/config"
)

// metricsAPI is nil where the user makes room for a metrics-server of their own.
func metricsAPI(control *config.Control) upstream.APIInstaller {
	if control.Disabled(config.AddonMetrics) {
		return nil
	}
	return usage.Install
}
