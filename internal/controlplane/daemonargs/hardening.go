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

// policyFile is an audit policy or a Pod Security configuration: the user's file if one is given, or
// else the profile's stock text. The apiserver reads a copy, without a BOM or CRLF line ends.
type policyFile struct{ flag, name, given, stock string }

func policyFiles(control *config.Control) []policyFile {
	return slices.DeleteFunc([]policyFile{
		{"audit-policy-file", "audit-policy.yaml", control.AuditPolicyFile, auditPolicy},
		{admissionFlag, "pod-security.yaml", control.PodSecurityConfigFile, podSecurity},
	}, func(f policyFile) bool { return f.given == "" && control.Profile != config.ProfileCIS })
}

func (f policyFile) path(control *config.Control) string {
	return filepath.Join(control.ServerDir(), "etc", f.name)
}

func (f policyFile) content(control *config.Control) (content []byte, err error) {
	content = []byte(f.stock)
	if f.given != "" {
		content, err = read(f.given)
	}
	if own := args.Value(control.ExtraAPIArgs, admissionFlag); err == nil && own != "" && f.flag == admissionFlag {
		return addPlugins(own, content)
	}
	return content, err
}

// PrepareHardening writes the policy files that APIServer's arguments name.
func PrepareHardening(control *config.Control) error {
	for _, f := range policyFiles(control) {
		content, err := f.content(control)
		if err != nil {
			return err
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

// UserArguments returns the user's arguments for the apiserver, without an
// admission file that PrepareHardening has merged into its own.
func UserArguments(control *config.Control) []string {
	own, others := args.Take(control.ExtraAPIArgs, admissionFlag)
	if own == "" || hardeningArguments(control)[admissionFlag] == "" {
		return control.ExtraAPIArgs
	}
	return others
}

// anchorPaths makes admission plugins' paths absolute, or the apiserver would look for them beside the copy.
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
	for _, f := range policyFiles(control) {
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
