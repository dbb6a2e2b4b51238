// Package cluster opens and restores a server's datastore and the credentials kept in it.
package cluster

import (
	"context"
	"io"
	"log/slog"

	"knarr/internal/cluster/lifecycle"
	"knarr/pkg/daemons/config"
)

// Open serves the datastore until the result is closed. It founds the cluster if
// there is none, and writes the shared credentials where control.Runtime says.
func Open(ctx context.Context, log *slog.Logger, control *config.Control) (io.Closer, error) {
	opened, err := lifecycle.Open(ctx, log, control)
	if err != nil {
		return nil, err
	}
	return opened, nil
}

// Restore gives a stopped server the cluster in a snapshot, which is a file or a listed name.
func Restore(ctx context.Context, log *slog.Logger, control *config.Control, snapshot string) error {
	return lifecycle.Restore(ctx, log, control, snapshot)
}
