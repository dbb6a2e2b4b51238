package containerd

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"text/template"

	serverconfig "github.com/containerd/containerd/v2/cmd/containerd/server/config"
	"github.com/containerd/plugin"
	"github.com/containerd/plugin/registry"
	"github.com/pelletier/go-toml/v2"

	"knarr/internal/base/atomicfile"
	"knarr/internal/base/textfile"
	"knarr/pkg/daemons/config"
)

const maxLayerBytes = 1 << 20

// layer is a template or a drop-in of the user's, which goes over knarr's settings.
type layer struct {
	path string
	// version is that of containerd's format, unless the file gives one.
	version int
}

func (d *Daemon) findLayers() []layer {
	var layers []layer
	for _, candidate := range []layer{{"config-v3.toml.tmpl", 3}, {"config.toml.tmpl", 2}} {
		candidate.path = filepath.Join(d.configDir(), candidate.path)
		if _, err := os.Lstat(candidate.path); errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if len(layers) > 0 {
			d.log.Warn("ignoring " + candidate.path + ", since " + layers[0].path + " is there")
			break
		}
		layers = append(layers, candidate)
	}
	for _, dir := range []layer{{"config.toml.d", 2}, {"config-v3.toml.d", 3}} {
		entries, _ := os.ReadDir(filepath.Join(d.configDir(), dir.path))
		for _, entry := range entries {
			switch path := filepath.Join(d.configDir(), dir.path, entry.Name()); {
			case strings.HasPrefix(entry.Name(), "."):
			case strings.EqualFold(filepath.Ext(path), ".toml"):
				layers = append(layers, layer{path, dir.version})
			default:
				d.log.Warn("ignoring " + path + ": a drop-in's name ends in .toml")
			}
		}
	}
	return layers
}

// expand leaves "base" empty, as knarr's defaults lie under every layer anyway.
func (d *Daemon) expand(path string, text []byte) ([]byte, error) {
	parsed, err := template.New(path).Parse(string(text) + `{{define "base"}}{{end}}`)
	if err != nil {
		return nil, err
	}
	var expanded bytes.Buffer
	err = parsed.Execute(&expanded, struct {
		NodeConfig    *config.Node
		SystemdCgroup bool
		ExtraRuntimes map[string]extraRuntime
	}{d.node, d.traits.Systemd, d.runtimes})
	return expanded.Bytes(), err
}

func (d *Daemon) readLayer(l layer) ([]byte, error) {
	text, err := textfile.Read(l.path, maxLayerBytes)
	where := l.path
	if err == nil && strings.HasSuffix(l.path, ".tmpl") {
		text, err = d.expand(l.path, text)
		where = "the output of " + l.path
	}
	if err != nil {
		return nil, err
	}
	var parsed serverconfig.Config
	err = toml.Unmarshal(text, &parsed)
	if located, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := located.Position()
		return nil, fmt.Errorf("%s:%d: %w", where, line, err)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", where, err)
	}
	if parsed.Version == 0 {
		text = fmt.Appendf(nil, "version = %d\n%s", l.version, text)
	}
	return withRuntimesTable(text), nil
}

// withRuntimesTable adds an empty table of runtimes to a version 2 layer. Without that table,
// containerd's migration drops the settings beside it, such as the snapshotter.
func withRuntimesTable(text []byte) []byte {
	var older struct {
		Plugins struct {
			CRI struct {
				Containerd map[string]any
			} `toml:"io.containerd.grpc.v1.cri"`
		}
	}
	extended := fmt.Appendf(nil, "%s\n[plugins.'io.containerd.grpc.v1.cri'.containerd.runtimes]\n", text)
	// The text does not parse if the layer has the table already.
	if toml.Unmarshal(extended, &older) != nil || len(older.Plugins.CRI.Containerd) < 2 {
		return text
	}
	return extended
}

// applyLayers has containerd's own loader migrate and merge them.
func (d *Daemon) applyLayers(ctx context.Context, defaults []byte) ([]byte, error) {
	layers := d.findLayers()
	if len(layers) == 0 {
		return defaults, nil
	}
	merged := serverconfig.Config{
		Version: configVersion, Timeouts: map[string]string{},
		ProxyPlugins: map[string]serverconfig.ProxyPlugin{}, StreamProcessors: map[string]serverconfig.StreamProcessor{},
	}
	plugins := func() iter.Seq[plugin.Registration] {
		return slices.Values(registry.Graph(func(*plugin.Registration) bool { return false }))
	}
	// The loader reads only files, and takes their imports as relative to them.
	scratch := filepath.Join(d.configDir(), fmt.Sprintf(".layer-%d.toml", os.Getpid()))
	defer os.Remove(scratch)
	merge := func(text []byte) error {
		if err := atomicfile.Write(scratch, text, 0o600); err != nil {
			return err
		}
		return serverconfig.LoadConfigWithPlugins(ctx, scratch, plugins, &merged)
	}
	if err := merge(defaults); err != nil {
		return nil, err
	}
	for _, l := range layers {
		text, err := d.readLayer(l)
		if err != nil {
			return nil, err
		}
		if err := merge(text); err != nil {
			return nil, fmt.Errorf("%s: %w", l.path, err)
		}
	}
	merged.Imports = []string{}
	return toml.Marshal(merged)
}
