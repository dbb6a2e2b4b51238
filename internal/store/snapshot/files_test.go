package snapshot

import (
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"knarr/internal/base/atomicfile"
	"knarr/internal/protocol/datamarker"
	"knarr/pkg/daemons/config"
)

func TestLinkedDirectoriesAreInASnapshot(t *testing.T) {
	control, outside := &config.Control{DataDir: t.TempDir()}, t.TempDir()
	at := func(name string) string { return filepath.Join(control.ServerDir(), name) }
	for _, path := range []string{
		outside + "/app.yaml", outside + "/.git/config", at("manifests/own.yaml"), at("static/v1/chart.tgz"), at("token"),
	} {
		must(t, atomicfile.Write(path, nil, 0o600))
	}
	must(t, os.Symlink(outside, at("manifests/linked")), os.Symlink(at("manifests"), outside+"/loop"),
		os.Symlink("..", at("manifests/up")),
		os.Symlink("nowhere", at("manifests/dangling")), os.Symlink("v1",
			at("static/latest")), os.Symlink(outside, at("static/out")))
	var names []string
	for e, err := range (Keeper{Log: slog.New(slog.DiscardHandler), Control: control}).usersFiles {
		must(t, err)
		names = append(names, e.name)
	}
	if want := []string{
		"manifests/linked/app.yaml", "manifests/own.yaml", "static/latest/chart.tgz", "static/v1/chart.tgz",
	}; !slices.Equal(names, want) {
		t.Errorf("got %v, want %v", names, want)
	}
}

func TestWhatContainersWriteIsLeftOut(t *testing.T) {
	control := &config.Control{DataDir: t.TempDir()}
	shop := filepath.Join(control.ManifestsDir(), "shop")
	for _, name := range []string{"app.conf", "compose.yaml", "site/index.html", "var/db/table"} {
		must(t, atomicfile.Write(filepath.Join(shop, name), nil, 0o600))
	}
	must(t, datamarker.Add(shop, []string{"app.conf", "var/db"}))
	var names []string
	for e, err := range (Keeper{Log: slog.New(slog.DiscardHandler), Control: control}).usersFiles {
		must(t, err)
		names = append(names, filepath.Base(e.name))
	}
	if want := []string{"app.conf", "compose.yaml", datamarker.Name, "index.html"}; !slices.Equal(names, want) {
		t.Errorf("got %v, want %v", names, want)
	}
}
