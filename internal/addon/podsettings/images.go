package podsettings

import (
	"strings"

	"knarr/internal/base/oci"
	knarrv1 "knarr/pkg/apis/knarr/v1"
)

const dockerHub = "docker.io"

func rewriteField(rewrites []knarrv1.RegistryRewrite, fields map[string]any, key string) {
	if image, _ := fields[key].(string); image != "" {
		fields[key] = rewrite(rewrites, image)
	}
}

// rewrite uses the longest match, and of equal ones the last. No registry has knarr's built-in images.
func rewrite(rewrites []knarrv1.RegistryRewrite, image string) string {
	if oci.IsBuiltIn(image) {
		return image
	}
	full, longest := fullName(image), 0
	for _, rule := range rewrites {
		from := strings.TrimSuffix(rule.From, "/")
		rest, matches := strings.CutPrefix(full, from)
		// After a bare registry, a colon starts a port and not a tag.
		endsName := strings.Contains(from, "/") && (rest == "" || rest[0] == ':' || rest[0] == '@')
		if matches && len(from) >= longest && (endsName || strings.HasPrefix(rest, "/")) {
			image, longest = strings.TrimSuffix(rule.To, "/")+rest, len(from)
		}
	}
	return image
}

// fullName spells out what a short name such as nginx leaves to Docker Hub.
func fullName(image string) string {
	full := oci.InRegistry(dockerHub, image)
	if path, isAlias := strings.CutPrefix(full, "index."+dockerHub+"/"); isAlias {
		full = dockerHub + "/" + path
	}
	if path, onHub := strings.CutPrefix(full, dockerHub+"/"); onHub && !strings.Contains(path, "/") {
		return dockerHub + "/library/" + path
	}
	return full
}
