package daemonargs

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	kubelet "k8s.io/kubelet/config/v1beta1"
	"sigs.k8s.io/yaml"

	"knarr/internal/base/args"
	"knarr/internal/base/atomicfile"
	"knarr/internal/base/textfile"
	"knarr/pkg/daemons/config"
)

const (
	defaultsFile = "00-knarr-defaults.conf"
	// What --kubelet-arg=config and config-dir name is sorted among the drop-ins under these names.
	namedFile      = "10-cli-config.conf"
	namedDir       = "20-cli-config-dir"
	maxDropInBytes = 1 << 20
)

// DropIn is one layer of the kubelet's configuration.
type DropIn struct {
	Path string
	JSON []byte
}

// convertedDir is what the kubelet reads. Its own decoder takes flow-style YAML for broken JSON.
func convertedDir(node *config.Node) string {
	return filepath.Join(node.AgentDir(), "etc", "kubelet-generated.d")
}

// WriteKubeletFiles writes knarr's defaults, and all drop-ins as JSON.
func WriteKubeletFiles(node *config.Node, defaults kubelet.KubeletConfiguration) error {
	// The start has logged the warnings.
	dropIns, _, err := DropIns(node, defaults)
	if err != nil {
		return err
	}
	content, err := withoutUnset(defaults)
	if err != nil {
		return err
	}
	dir := dropInDir(node)
	err = errors.Join(
		os.MkdirAll(staticPodDir(node), 0o700),
		atomicfile.Write(filepath.Join(dir, defaultsFile), content, 0o600),
		os.RemoveAll(filepath.Join(dir, namedFile)),
		os.RemoveAll(filepath.Join(dir, namedDir)),
		os.RemoveAll(convertedDir(node)),
	)
	for i, dropIn := range dropIns {
		path := filepath.Join(convertedDir(node), fmt.Sprintf("%06d.conf", i))
		err = errors.Join(err, atomicfile.Write(path, dropIn.JSON, 0o600))
	}
	return err
}

// DropIns reads the kubelet's configuration in the order in which it is merged, and
// changes nothing. The warnings are about what the kubelet would ignore in silence.
func DropIns(node *config.Node, defaults kubelet.KubeletConfiguration) (dropIns []DropIn, warnings []string, err error) {
	paths, err := dropInPaths(node)
	if err != nil {
		return nil, nil, err
	}
	names := slices.SortedFunc(maps.Keys(paths), func(a, b string) int {
		return slices.Compare(strings.Split(a, "/"), strings.Split(b, "/"))
	})
	var errs []error
	for _, name := range names {
		dropIn := DropIn{Path: paths[name]}
		var content []byte
		if name == defaultsFile {
			content, err = withoutUnset(defaults)
		} else {
			content, err = textfile.Read(dropIn.Path, maxDropInBytes)
		}
		if err != nil {
			errs = append(errs, err)
			continue
		}
		dropIn.JSON, err = dropInToJSON(content, defaults)
		if err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", dropIn.Path, err))
			continue
		}
		if err := yaml.UnmarshalStrict(content, &kubelet.KubeletConfiguration{}); err != nil {
			warnings = append(warnings, fmt.Sprintf("%s: the kubelet ignores part of it: %v", dropIn.Path, err))
		}
		dropIns = append(dropIns, dropIn)
	}
	return dropIns, warnings, errors.Join(errs...)
}

func dropInToJSON(content []byte, defaults kubelet.KubeletConfiguration) ([]byte, error) {
	converted, err := yaml.YAMLToJSON(content)
	if err != nil {
		return nil, err
	}
	var parsed kubelet.KubeletConfiguration
	if err := json.Unmarshal(converted, &parsed); err != nil {
		return nil, err
	}
	if parsed.TypeMeta != defaults.TypeMeta {
		return nil, fmt.Errorf("it must say apiVersion: %s and kind: %s", defaults.APIVersion, defaults.Kind)
	}
	return converted, nil
}

// dropInPaths is keyed by the names under which the files are sorted.
func dropInPaths(node *config.Node) (map[string]string, error) {
	dir, extra := dropInDir(node), node.AgentConfig.ExtraKubeletArgs
	paths := map[string]string{}
	if err := findDropIns(paths, dir, ""); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	// These names are reserved, and whatever has them is a stale copy.
	maps.DeleteFunc(paths, func(name, _ string) bool {
		return name == namedFile || strings.HasPrefix(name, namedDir+"/")
	})
	paths[defaultsFile] = filepath.Join(dir, defaultsFile)
	if file := args.Value(extra, "config"); file != "" && filepath.Clean(file) != paths[defaultsFile] {
		paths[namedFile] = file
	}
	if source := args.Value(extra, "config-dir"); source != "" && filepath.Clean(source) != dir {
		if err := findDropIns(paths, source, namedDir); err != nil {
			return nil, fmt.Errorf("--kubelet-arg=config-dir: %w", err)
		}
	}
	return paths, nil
}

func findDropIns(found map[string]string, dir, prefix string) error {
	// The trailing separator makes the walk follow a linked directory.
	return filepath.WalkDir(dir+string(filepath.Separator), func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || filepath.Ext(path) != ".conf" {
			return err
		}
		relative, err := filepath.Rel(dir, path)
		found[filepath.Join(prefix, relative)] = path
		return err
	})
}

// withoutUnset encodes only the fields that differ from an empty configuration.
// The kubelet merges drop-ins as JSON, where an unset duration would mean zero.
func withoutUnset(settings kubelet.KubeletConfiguration) ([]byte, error) {
	empty, err := json.Marshal(kubelet.KubeletConfiguration{})
	if err != nil {
		return nil, err
	}
	full, err := json.Marshal(settings)
	if err != nil {
		return nil, err
	}
	difference, err := jsonpatch.CreateMergePatch(empty, full)
	if err != nil {
		return nil, err
	}
	content, err := yaml.JSONToYAML(difference)
	const header = "# knarr rewrites this file at each start. Put changes in another .conf file here.\n"
	return append([]byte(header), content...), err
}
