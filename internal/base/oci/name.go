// Package oci reads the names of images, and writes image archives that containerd imports.
package oci

import "strings"

// IsBuiltIn reports whether every node has the image already.
func IsBuiltIn(image string) bool {
	return strings.HasPrefix(image, "localhost/knarr/") && strings.HasSuffix(image, ":builtin")
}

// InRegistry puts an image that names no registry in this one, if there is one.
func InRegistry(registry, image string) string {
	first, _, hasPath := strings.Cut(image, "/")
	if registry == "" || hasPath && (first == "localhost" || strings.ContainsAny(first, ".:")) {
		return image
	}
	return registry + "/" + image
}
