// Package bundle finds the images that a manifests directory needs, and writes
// them into one archive for nodes that reach no registry.
package bundle

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"knarr/internal/addon/source"
	"knarr/internal/base/oci"
	"knarr/manifests"
	"knarr/pkg/daemons/config"
	"knarr/pkg/deploy"
)

// Needs is what a manifests directory would fetch.
type Needs struct {
	// Images gives, for each full name, the first place that uses it.
	Images map[string]source.Position
	// AlwaysPulled holds those that a pod would pull in spite of an archive.
	AlwaysPulled map[string]source.Position
	// Charts holds the downloaded charts, by the names that they need in server/static/charts.
	Charts map[string][]byte
	// Unsaved are the downloaded charts that have no such name.
	Unsaved []source.Position
}

type survey struct {
	Needs
	staticDir string
	objects   []source.Object
	renderer  renderer
}

// Survey reads dir as the server that control describes would. It fails if any
// file or chart cannot be read, since the list would be incomplete.
func Survey(ctx context.Context, dir string, control *config.Control) (Needs, error) {
	s := &survey{
		Needs: Needs{
			Images:       map[string]source.Position{},
			AlwaysPulled: map[string]source.Position{},
			Charts:       map[string][]byte{},
		},
		staticDir: filepath.Join(dir, "..", "static"),
	}
	defer s.renderer.close()
	if err := s.read(dir, control); err != nil {
		return Needs{}, err
	}
	var problems error
	for _, object := range s.objects {
		if err := s.examine(ctx, object); err != nil {
			problems = errors.Join(problems,
				fmt.Errorf("%s: %s %s: %w", object.Position, object.Kind.Kind, object.Name, err))
		}
	}
	return s.Needs, problems
}

func (s *survey) read(dir string, control *config.Control) error {
	if _, err := os.ReadDir(dir); err != nil {
		return err
	}
	listing := source.Scan(dir, control.Disables)
	problems := slices.Collect(maps.Values(listing.Unreadable))
	var texts [][]byte
	for _, name := range slices.Sorted(maps.Keys(listing.Files)) {
		file := listing.Files[name]
		problems = append(problems, file.Problem())
		for _, object := range file.Objects {
			s.objects, texts = append(s.objects, object), append(texts, object.JSON)
		}
	}
	_, notSkipped := os.Lstat(filepath.Join(dir, deploy.TraefikFile+".skip"))
	wanted := deploy.TraefikNeed(texts) != "" || slices.Contains(control.Enables, config.AddonTraefik)
	skipped := notSkipped == nil || source.Disabled(deploy.TraefikFile, control.Skips)
	if wanted && !skipped && listing.Files[config.AddonTraefik] == nil {
		packaged, err := manifests.Packaged(control)
		chart, parseErr := source.Parse("the packaged "+deploy.TraefikFile, packaged[deploy.TraefikFile])
		s.objects, problems = append(s.objects, chart...), append(problems, err, parseErr)
	}
	return errors.Join(problems...)
}

func (s *survey) examine(ctx context.Context, object source.Object) error {
	if object.Kind.GroupKind().String() != "HelmChart.helm.cattle.io" {
		return s.addImagesOf(object.JSON, object.Position)
	}
	rendered, err := s.render(ctx, object)
	for _, text := range rendered {
		err = errors.Join(err, s.addImagesOf(text, object.Position))
	}
	return err
}

func (s *survey) add(image string, alwaysPulled bool, at source.Position) error {
	if image == "" || oci.IsBuiltIn(image) {
		return nil
	}
	name, err := oci.FullName(image)
	if err != nil {
		return err
	}
	if _, known := s.Images[name]; !known {
		s.Images[name] = at
	}
	if alwaysPulled {
		s.AlwaysPulled[name] = at
	}
	return nil
}
