package tools

import (
	"context"
	"os"

	"github.com/containerd/containerd/v2/cmd/ctr/app"

	"knarr/pkg/daemons/config"
)

// runCtr runs containerd's client, pointed at the node's containerd by default.
func runCtr(arguments []string) error {
	var node config.Node
	node.SetDefaults()
	for name, value := range map[string]string{
		"CONTAINERD_ADDRESS": node.Containerd.Address, "CONTAINERD_NAMESPACE": "k8s.io",
		// They would be about settings that knarr writes.
		"CONTAINERD_SUPPRESS_DEPRECATION_WARNINGS": "true",
	} {
		if os.Getenv(name) != "" {
			continue
		}
		if err := os.Setenv(name, value); err != nil {
			return err
		}
	}
	return app.New().Run(context.Background(), append([]string{"ctr"}, arguments...))
}
