package source

import (
	"crypto/sha256"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
)

const (
	// maxPlainName leaves room for the suffixes of derived names, such as events'.
	maxPlainName = 200
	// maxSlug keeps a hashed name within one DNS label.
	maxSlug = 46
)

var (
	dnsLabel   = regexp.MustCompile(`^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$`)
	hashSuffix = regexp.MustCompile(`-[0-9a-f]{16}$`)
	separators = regexp.MustCompile(`[^a-z0-9]+`)
)

// Name returns the Addon name for a path below the manifests directory. It is
// a valid object name that no other path has.
func Name(relativePath string) string {
	if name, ok := plainName(relativePath); ok {
		return name
	}
	slug := separators.ReplaceAllString(strings.ToLower(strings.TrimSuffix(relativePath, ".yaml")), "-")
	slug = strings.TrimLeft(slug, "-")
	slug = strings.TrimRight(slug[:min(len(slug), maxSlug)], "-")
	if slug == "" {
		slug = "addon"
	}
	sum := sha256.Sum256([]byte(relativePath))
	return fmt.Sprintf("%s-%x", slug, sum[:8])
}

// plainName succeeds only where the path can be told from the name.
func plainName(relativePath string) (string, bool) {
	extension := path.Ext(relativePath)
	labels := strings.Split(strings.TrimSuffix(relativePath, extension), "/")
	if slices.ContainsFunc(labels, func(label string) bool { return !dnsLabel.MatchString(label) }) {
		return "", false
	}
	name := strings.Join(labels, ".")
	switch extension {
	case ".yaml":
		// a/yml.yaml must not take the name of a.yml.
		if strings.HasSuffix(name, ".yml") || strings.HasSuffix(name, ".json") {
			return "", false
		}
	case ".yml", ".json":
		name += extension
	default:
		return "", false
	}
	return name, len(name) <= maxPlainName && !hashSuffix.MatchString(name)
}

// Disabled says whether one of disables is the file's base name without its
// last extension, a directory that holds it, or its Addon name.
func Disabled(relativePath string, disables []string) bool {
	if len(disables) == 0 {
		return false
	}
	stem := strings.TrimSuffix(path.Base(relativePath), path.Ext(relativePath))
	name := Name(relativePath)
	return slices.ContainsFunc(disables, func(disable string) bool {
		return disable == stem || disable == name ||
			strings.HasPrefix(relativePath, strings.TrimSuffix(disable, "/")+"/")
	})
}

// Disables reports whether name, as an entry of --disable, covers a manifest below root.
func Disables(root, name string) bool {
	candidates, _ := walk(root, []string{name}, unobserved{})
	return slices.ContainsFunc(candidates, func(c candidate) bool { return c.disabled })
}
