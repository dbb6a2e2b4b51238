package deploy

import (
	"bytes"
	"context"
	"fmt"
	"strings"

	"k8s.io/client-go/rest"

	"knarr/internal/addon/adapt"
	"knarr/internal/addon/live"
	"knarr/internal/addon/source"
	"knarr/manifests"
	"knarr/pkg/daemons/config"
)

// ApplySystem applies the manifests that knarr's own components need, such as the
// Addon CRD. They bypass the manifests directory, so they cannot be disabled.
func ApplySystem(ctx context.Context, api *rest.Config, control *config.Control) error {
	files, err := manifests.System(control)
	if err != nil {
		return err
	}
	cluster, err := live.NewCluster(api)
	if err != nil {
		return err
	}
	noProxy := []byte(strings.Join(adapt.NoProxy(control), ","))
	for name, content := range files {
		objects, err := source.Parse(name, bytes.ReplaceAll(content, []byte(adapt.NoProxyPlaceholder), noProxy))
		if err != nil {
			return err
		}
		for _, object := range objects {
			if _, err := cluster.ApplySystem(ctx, object.JSON); err != nil {
				return fmt.Errorf("%s %s: %w", object.Kind.Kind, object.Name, err)
			}
		}
	}
	return nil
}
