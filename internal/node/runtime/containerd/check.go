package containerd

import (
	"context"
	"log/slog"

	"github.com/pelletier/go-toml/v2"

	"knarr/pkg/daemons/config"
)

// Check says why Prepare would refuse the default runtime, a template or a drop-in.
func Check(ctx context.Context, node config.Node) error {
	d := &Daemon{log: slog.New(slog.DiscardHandler), node: &node, runtimes: findRuntimes()}
	content, err := toml.Marshal(d.stock())
	if err == nil {
		content, err = d.applyLayers(ctx, content)
	}
	if err != nil {
		return err
	}
	return d.adopt(content)
}
