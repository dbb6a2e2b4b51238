package source

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/konfig"
)

const (
	skipSuffix  = ".skip"
	patchSuffix = ".patch"
)

// ignoredNames matches dotfiles and what editors and package managers leave behind. A file's
// extension rules out most of them anyway, but not a directory's or a dangling link's.
var ignoredNames = regexp.MustCompile(`(?i)^\.|^#.*#$|^lost\+found$|~$|` +
	`\.(sw[a-px]|bak|tmp|orig|rej|rpm(new|save|orig)|pac(new|save)|(dpkg|ucf)-[a-z]+)$`)

func isIgnored(name string) bool { return ignoredNames.MatchString(name) }

func isManifest(name string) bool {
	switch strings.ToLower(filepath.Ext(name)) {
	case ".yaml", ".yml", ".json":
		return true
	}
	return false
}

func isKustomization(name string) bool {
	return slices.Contains(konfig.RecognizedKustomizationFileNames(), name)
}
