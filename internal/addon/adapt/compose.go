package adapt

import (
	"strings"

	"knarr/internal/addon/compose"
	"knarr/internal/addon/source"
)

// checkSharing refuses a project that counts on a namespace of its own. Its claims and Secrets
// have names without a prefix, so its pods would mount those of another project.
func checkSharing(namespace string, drafts []*draft) error {
	for _, d := range drafts {
		if d.is("Namespace") && compose.IsFromProject(d.JSON) {
			return failf(source.Position{}, "the namespace %s is for other files too, so this project could get their "+
				"volumes: set x-knarr.strategy to shared-namespace, which starts with empty volumes, "+
				"or give it a namespace in an AddonConfig that is named after this Addon", namespace)
		}
	}
	return nil
}

// shortNames returns those by which pods call a Service. In a Compose file, its hyphens may have been underscores.
func (d *draft) shortNames() []string {
	if compose.IsFromProject(d.JSON) && strings.Contains(d.Name, "-") {
		return []string{d.Name, strings.ReplaceAll(d.Name, "-", "_")}
	}
	return []string{d.Name}
}
