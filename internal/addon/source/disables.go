package source

import "slices"

// Disables reports whether name, as an entry of --disable, covers a manifest below root.
func Disables(root, name string) bool {
	candidates, _ := walk(root, []string{name}, unobserved{})
	return slices.ContainsFunc(candidates, func(c candidate) bool { return c.disabled })
}
