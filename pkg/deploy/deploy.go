// Package deploy applies the files in a server's manifests directory.
package deploy

import (
	"context"
	"crypto/sha256"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"k8s.io/client-go/rest"

	"knarr/internal/atomicfile"
	"knarr/internal/dirwatch"
	"knarr/internal/kubeclient"
	"knarr/internal/textfile"
	"knarr/manifests"
	"knarr/pkg/daemons/config"
)

const maxFileBytes = 64 << 20

// Run writes the packaged add-ons into the manifests directory, then applies
// each file there, and again whenever it changes, until ctx ends.
func Run(ctx context.Context, log *slog.Logger, api *rest.Config, control *config.Control) error {
	dir := control.ManifestsDir()
	packaged, err := manifests.Packaged(control)
	if err != nil {
		return err
	}
	for name, content := range packaged {
		if slices.Contains(control.Skips, addonName(name)) {
			continue
		}
		if err := atomicfile.Write(filepath.Join(dir, name), content, 0o600); err != nil {
			return err
		}
	}
	applied := map[string][sha256.Size]byte{}
	return dirwatch.Run(ctx, dir, 5*time.Second, func() bool {
		entries, err := os.ReadDir(dir)
		done := err == nil
		for _, entry := range entries {
			if !isManifest(entry.Name()) || slices.Contains(control.Disables, addonName(entry.Name())) {
				continue
			}
			path := filepath.Join(dir, entry.Name())
			content, err := textfile.Read(path, maxFileBytes)
			if sum := sha256.Sum256(content); err == nil && applied[path] != sum {
				if err = kubeclient.Apply(ctx, api, content); err == nil {
					applied[path] = sum
				}
			}
			if err != nil {
				log.Error(path + ": " + err.Error())
				done = false
			}
		}
		return done
	})
}

func addonName(file string) string { return strings.TrimSuffix(file, filepath.Ext(file)) }

func isManifest(name string) bool {
	return !strings.HasPrefix(name, ".") && slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(name)))
}
