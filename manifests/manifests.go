// Package manifests embeds the packaged add-ons, and in system/ the objects
// that knarr's own components need.
package manifests

import (
	"cmp"
	"embed"
	"io/fs"
	"strings"

	"knarr/internal/base/args"
	"knarr/pkg/daemons/config"
)

//go:embed *.yaml system/*.yaml
var files embed.FS

// Packaged returns the add-ons by file name, filled in for this cluster.
func Packaged(control *config.Control) (map[string][]byte, error) {
	all, err := render("*.yaml", control)
	if control.Profile != config.ProfileCIS {
		delete(all, "cis.yaml")
	}
	return all, err
}

// System returns the manifests that are applied directly and cannot be disabled.
func System(control *config.Control) (map[string][]byte, error) {
	all, err := render("system/*.yaml", control)
	for name, wanted := range optional(control.Features) {
		if !wanted {
			delete(all, name)
		}
	}
	return all, err
}

// optional says which of the system's manifests are wanted, of those that serve one feature.
func optional(features config.NetworkFeatures) map[string]bool {
	return map[string]bool{
		"system/flows.yaml":              features.Flows.Enabled,
		"system/secondary-networks.yaml": features.SecondaryNetworks,
	}
}

func render(pattern string, control *config.Control) (map[string][]byte, error) {
	policy := "SingleStack"
	if len(control.ClusterDNSs) > 1 {
		policy = "RequireDualStack"
	}
	variables := strings.NewReplacer(
		"%{CLUSTER_DNS}%", control.ClusterDNS.String(),
		"%{CLUSTER_DNS_LIST}%", strings.Join(args.Strings(control.ClusterDNSs), `", "`),
		"%{CLUSTER_DNS_IPFAMILYPOLICY}%", policy,
		"%{CLUSTER_DOMAIN}%", control.ClusterDomain,
		"%{SYSTEM_DEFAULT_REGISTRY_OR_HUB}%", cmp.Or(control.SystemDefaultRegistry, "docker.io"),
	)
	names, err := fs.Glob(files, pattern)
	if err != nil {
		return nil, err
	}
	rendered := map[string][]byte{}
	for _, name := range names {
		content, err := files.ReadFile(name)
		if err != nil {
			return nil, err
		}
		rendered[name] = []byte(variables.Replace(string(content)))
	}
	return rendered, nil
}
