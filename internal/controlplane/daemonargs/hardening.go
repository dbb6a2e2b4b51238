package daemonargs

import (
	_ "embed"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	apiserverv1 "k8s.io/apiserver/pkg/apis/apiserver/v1"
	"sigs.k8s.io/yaml"

	"knarr/internal/base/args"
	"knarr/internal/base/atomicfile"
	"knarr/internal/base/textfile"
	"knarr/pkg/daemons/config"
)

var (
	//go:embed audit-policy.yaml
	auditPolicy string
	//go:embed pod-security.yaml
	podSecurity string
)

const (
	maxFileBytes  = 1 << 20
	admissionFlag = "admission-control-config-file"
)

// file is the user's, or else the profile's. The apiserver reads a clean copy.
type file struct{ flag, name, given, stock string }

func files(control *config.Control) []file {
	return slices.DeleteFunc([]file{
		{"audit-policy-file", "audit-policy.yaml", control.AuditPolicyFile, auditPolicy},
		{admissionFlag, "pod-security.yaml", control.PodSecurityConfigFile, podSecurity},
	}, func(f file) bool { return f.given == "" && control.Profile != config.ProfileCIS })
}

func (f file) path(control *config.Control) string {
	return filepath.Join(control.ServerDir(), "etc", f.name)
}

// PrepareHardening writes the files that Arguments names.
func PrepareHardening(control *config.Control) (err error) {
	for _, f := range files(control) {
		content := []byte(f.stock)
		if f.given != "" {
			if content, err = read(f.given); err != nil {
				return err
			}
		}
		if own := args.Value(control.ExtraAPIArgs, admissionFlag); own != "" && f.flag == admissionFlag {
			if content, err = addPlugins(own, content); err != nil {
				return err
			}
		}
		if err := atomicfile.Write(f.path(control), content, 0o600); err != nil {
			return err
		}
	}
	return nil
}

func read(path string) ([]byte, error) {
	content, err := textfile.Read(path, maxFileBytes)
	return anchorPaths(content, path), err
}

// addPlugins returns the admission file at path with those plugins of base that it lacks.
// A file that only sets rate limits, for one, must not turn Pod Security off.
func addPlugins(path string, base []byte) ([]byte, error) {
	content, err := read(path)
	if err != nil {
		return nil, fmt.Errorf("--kube-apiserver-arg=%s: %w", admissionFlag, err)
	}
	var own, others apiserverv1.AdmissionConfiguration
	if err := yaml.UnmarshalStrict(content, &own); err != nil {
		return nil, fmt.Errorf("%s must be an AdmissionConfiguration: %w", path, err)
	}
	if err := yaml.UnmarshalStrict(base, &others); err != nil {
		return nil, fmt.Errorf("--pod-security-admission-config-file must be an AdmissionConfiguration: %w", err)
	}
	for _, other := range others.Plugins {
		named := func(plugin apiserverv1.AdmissionPluginConfiguration) bool { return plugin.Name == other.Name }
		if !slices.ContainsFunc(own.Plugins, named) {
			own.Plugins = append(own.Plugins, other)
		}
	}
	return yaml.Marshal(own)
}

// UserArguments returns the user's arguments for the apiserver, without an admission file that Prepare has taken in.
func UserArguments(control *config.Control) []string {
	own, others := args.Take(control.ExtraAPIArgs, admissionFlag)
	if own == "" || hardeningArguments(control)[admissionFlag] == "" {
		return control.ExtraAPIArgs
	}
	return others
}

// anchorPaths keeps an admission plugin's file found, which the apiserver would look for beside the copy.
// Other content, and any mistake, is left for the apiserver to judge.
func anchorPaths(content []byte, original string) []byte {
	var admission apiserverv1.AdmissionConfiguration
	dir, dirErr := filepath.Abs(filepath.Dir(original))
	if dirErr != nil || yaml.UnmarshalStrict(content, &admission) != nil {
		return content
	}
	for i, plugin := range admission.Plugins {
		if plugin.Path != "" && !filepath.IsAbs(plugin.Path) {
			admission.Plugins[i].Path = filepath.Join(dir, plugin.Path)
		}
	}
	if anchored, err := yaml.Marshal(admission); err == nil {
		return anchored
	}
	return content
}

// hardeningArguments are for the apiserver.
func hardeningArguments(control *config.Control) args.Defaults {
	defaults := args.Defaults{}
	for _, f := range files(control) {
		defaults[f.flag] = f.path(control)
	}
	if defaults["audit-policy-file"] != "" {
		maps.Copy(defaults, args.Defaults{
			"audit-log-path":   filepath.Join(control.ServerDir(), "logs", "audit.log"),
			"audit-log-maxage": "30", "audit-log-maxbackup": "10", "audit-log-maxsize": "100",
		})
	}
	return defaults
}
