// Package hardening sets up the apiserver's audit log and Pod Security.
package hardening

import (
	_ "embed"
	"maps"
	"path/filepath"
	"slices"

	"knarr/internal/args"
	"knarr/internal/atomicfile"
	"knarr/internal/textfile"
	"knarr/pkg/daemons/config"
)

var (
	//go:embed audit-policy.yaml
	auditPolicy string
	//go:embed pod-security.yaml
	podSecurity string
)

const maxFileBytes = 1 << 20

// file is the user's, or else the profile's. The apiserver reads a clean copy.
type file struct{ flag, name, given, stock string }

func files(control *config.Control) []file {
	return slices.DeleteFunc([]file{
		{"audit-policy-file", "audit-policy.yaml", control.AuditPolicyFile, auditPolicy},
		{"admission-control-config-file", "pod-security.yaml", control.PodSecurityConfigFile, podSecurity},
	}, func(f file) bool { return f.given == "" && control.Profile != config.ProfileCIS })
}

func (f file) path(control *config.Control) string {
	return filepath.Join(control.ServerDir(), "etc", f.name)
}

// Prepare writes the files that Arguments names.
func Prepare(control *config.Control) (err error) {
	for _, f := range files(control) {
		content := []byte(f.stock)
		if f.given != "" {
			if content, err = textfile.Read(f.given, maxFileBytes); err != nil {
				return err
			}
		}
		if err := atomicfile.Write(f.path(control), content, 0o600); err != nil {
			return err
		}
	}
	return nil
}

// Arguments are for the apiserver.
func Arguments(control *config.Control) args.Defaults {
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
