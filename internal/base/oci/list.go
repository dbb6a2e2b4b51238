package oci

import (
	"fmt"
	"strings"

	"github.com/distribution/reference"

	"knarr/internal/base/textfile"
)

const maxListBytes = 1 << 20

// FullName spells a name as containerd stores it.
func FullName(image string) (string, error) {
	named, err := reference.ParseDockerRef(image)
	if err != nil {
		return "", fmt.Errorf("%.100q is not an image's name (%w)", image, err)
	}
	return named.String(), nil
}

// ReadList returns the full names in a file that has one image a line, but for
// the built-in ones. Beside them it returns the first bad line, as an error.
func ReadList(path string) (names []string, first error) {
	text, err := textfile.Read(path, maxListBytes)
	if err != nil {
		return nil, err
	}
	for i, line := range strings.Split(string(text), "\n") {
		line, _, _ = strings.Cut(line, "#")
		line = strings.TrimSpace(line)
		if line == "" || IsBuiltIn(line) {
			continue
		}
		if name, err := FullName(line); err == nil {
			names = append(names, name)
		} else if first == nil {
			first = fmt.Errorf("%s:%d: %w: write one image a line", path, i+1, err)
		}
	}
	return names, first
}
