// Package composestart is the program in the init containers of a Compose project's pods.
package composestart

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"syscall"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"knarr/internal/protocol/composehelper"
)

// Run runs one of the commands in package composehelper.
func Run(arguments []string) error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	defer stop()
	switch {
	case len(arguments) == 1 && arguments[0] == composehelper.IdleCommand:
		<-ctx.Done()
		return nil
	case len(arguments)%2 == 1 && arguments[0] == composehelper.FillCommand:
		for paths := range slices.Chunk(arguments[1:], 2) {
			if err := fill(paths[1], composehelper.ImageDir, paths[0]); err != nil {
				return fmt.Errorf("copy the image's %s into its volume: %w", paths[0], err)
			}
		}
		return nil
	}
	wait, err := composehelper.ParseWait(arguments)
	if err != nil {
		return err
	}
	api, err := rest.InClusterConfig()
	if err != nil {
		return err
	}
	api.Timeout = requestTimeout
	client, err := kubernetes.NewForConfig(api)
	if err != nil {
		return err
	}
	namespace, err := os.ReadFile(filepath.Join(composehelper.AccountDir, "namespace"))
	if err != nil {
		return err
	}
	return waiter{wait, client, string(namespace)}.run(ctx, os.Stdout)
}
