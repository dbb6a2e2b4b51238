package daemonargs

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	kubelet "k8s.io/kubelet/config/v1beta1"
	"sigs.k8s.io/yaml"

	"knarr/internal/args"
	"knarr/internal/atomicfile"
	"knarr/internal/textfile"
	"knarr/pkg/daemons/config"
)

const (
	defaultsFile   = "00-knarr-defaults.conf"
	copiedFile     = "10-cli-config.conf"
	copiedDir      = "20-cli-config-dir"
	maxDropInBytes = 1 << 20
)

// WriteKubeletFiles prepares the kubelet's drop-in directory: knarr's defaults,
// and copies of what --kubelet-arg=config and config-dir name. It returns the
// complaints about any drop-in that the kubelet would accept in silence.
func WriteKubeletFiles(node *config.Node, defaults kubelet.KubeletConfiguration) (warnings []string, err error) {
	dir := dropInDir(node)
	content, err := withoutUnset(defaults)
	if err != nil {
		return nil, err
	}
	err = errors.Join(
		os.MkdirAll(staticPodDir(node), 0o700),
		atomicfile.Write(filepath.Join(dir, defaultsFile), content, 0o600),
		os.RemoveAll(filepath.Join(dir, copiedFile)),
		os.RemoveAll(filepath.Join(dir, copiedDir)),
	)
	if err != nil {
		return nil, err
	}
	if err := copyFromArguments(node.AgentConfig.ExtraKubeletArgs, dir); err != nil {
		return nil, fmt.Errorf("--kubelet-arg: %w", err)
	}
	err = eachDropIn(dir, func(path string) error {
		content, err := textfile.Read(path, maxDropInBytes)
		if err != nil {
			return err
		}
		var parsed kubelet.KubeletConfiguration
		if err := yaml.Unmarshal(content, &parsed); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		if parsed.TypeMeta != defaults.TypeMeta {
			return fmt.Errorf("%s: it must say apiVersion: %s and kind: %s", path, defaults.APIVersion, defaults.Kind)
		}
		if err := yaml.UnmarshalStrict(content, &parsed); err != nil {
			warnings = append(warnings, fmt.Sprintf("%s: the kubelet ignores part of it: %v", path, err))
		}
		return nil
	})
	return warnings, err
}

func copyFromArguments(extra []string, dir string) error {
	if file, _ := args.Take(extra, "config"); file != "" {
		if err := copyDropIn(file, filepath.Join(dir, copiedFile)); err != nil {
			return err
		}
	}
	source, _ := args.Take(extra, "config-dir")
	if source == "" || filepath.Clean(source) == dir {
		return nil
	}
	return eachDropIn(source, func(path string) error {
		relative, err := filepath.Rel(source, path)
		if err != nil {
			return err
		}
		return copyDropIn(path, filepath.Join(dir, copiedDir, relative))
	})
}

func copyDropIn(from, to string) error {
	content, err := textfile.Read(from, maxDropInBytes)
	if err != nil {
		return err
	}
	return atomicfile.Write(to, content, 0o600)
}

func eachDropIn(dir string, visit func(path string) error) error {
	// The trailing separator makes the walk follow a linked directory.
	return filepath.WalkDir(dir+string(filepath.Separator), func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || filepath.Ext(path) != ".conf" {
			return err
		}
		return visit(path)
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
	return append([]byte("# knarr rewrites this file at each start. Put changes in another .conf file here.\n"), content...), err
}
