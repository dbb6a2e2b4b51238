package source

import (
	"bytes"
	"errors"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/types"
)

// Kustomize fetches these without asking its file system, and has no option
// against it. So they are refused before it sees the file that names them.
var (
	remoteFile     = regexp.MustCompile(`(?i)(^|=)https?:|://`)
	repository     = regexp.MustCompile(`(?is)^(git::|https?:|ssh:|file:|github\.com[/:]|[a-z][a-z0-9-]*@.*[/:])`)
	urlCredentials = regexp.MustCompile(`://[^/]*@`)
	// pathField matches the fields in which built-in plugins name files.
	pathField = regexp.MustCompile(`(?i)^(paths?|files|envs?|targetFilePath)$`)
)

// A role is what a kustomization uses a path for.
type role int

const (
	asResource role = iota
	asYAML
	asPlugin
	asText
	asBytes
)

type reference struct {
	role role
	// target is a path, or the text itself where kustomize allows that.
	target string
	inline bool
}

func (b *build) checkKustomization(path string) error {
	r := b.read(path)
	text, err := b.decode(r)
	if err != nil {
		return err
	}
	if err := checkSyntax(r.path, text); err != nil {
		return err
	}
	locate := func(word string) Position { return findLine(r.path, text, word) }
	var k types.Kustomization
	if err := k.Unmarshal(text); err != nil {
		return Position{File: r.path}.errorf("%w", err)
	}
	if k.HelmGlobals != nil || len(k.HelmCharts)+len(k.HelmChartInflationGenerator) > 0 {
		return locate("helm").errorf("a kustomization cannot run Helm: declare a HelmChart object instead")
	}
	if len(k.OpenAPI) > 0 {
		// Kustomize would keep the schema for all later builds.
		return locate("openapi").errorf("openapi is not supported: remove it, " +
			"and use JSON patches for lists in custom resources")
	}
	k.FixKustomization()
	for _, ref := range references(&k) {
		if err := b.checkReference(filepath.Dir(path), ref, locate(ref.target)); err != nil {
			return err
		}
	}
	return nil
}

func references(k *types.Kustomization) []reference {
	var refs []reference
	add := func(role role, targets ...string) {
		for _, target := range targets {
			if target != "" {
				refs = append(refs, reference{role: role, target: target})
			}
		}
	}
	addEither := func(role role, target string) {
		inline := strings.Contains(target, "\n") || strings.HasPrefix(target, "{")
		refs = append(refs, reference{role, target, inline})
	}
	addSources := func(sources types.KvPairSources) {
		add(asText, sources.EnvSources...)
		for _, source := range sources.FileSources {
			if _, path, named := strings.Cut(source, "="); named && !remoteFile.MatchString(source) {
				source = path
			}
			add(asBytes, source)
		}
	}
	add(asResource, slices.Concat(k.Resources, k.Components)...)
	add(asYAML, slices.Concat(k.Crds, k.Configurations)...)
	for _, patch := range slices.Concat(k.Patches, k.PatchesJson6902) { //nolint:staticcheck // Deprecated, but still obeyed.
		add(asYAML, patch.Path)
		refs = append(refs, reference{asYAML, patch.Patch, true})
	}
	for _, patch := range k.PatchesStrategicMerge { //nolint:staticcheck // Likewise.
		addEither(asYAML, string(patch))
	}
	for _, replacement := range k.Replacements {
		add(asYAML, replacement.Path)
	}
	for _, plugin := range slices.Concat(k.Generators, k.Transformers, k.Validators) {
		addEither(asPlugin, plugin)
	}
	for _, generator := range k.ConfigMapGenerator {
		addSources(generator.KvPairSources)
	}
	for _, generator := range k.SecretGenerator {
		addSources(generator.KvPairSources)
	}
	return refs
}

func (b *build) checkReference(dir string, ref reference, at Position) error {
	if ref.inline {
		return checkInline(ref, at)
	}
	mayBeDirectory := ref.role == asResource || ref.role == asPlugin
	if remoteFile.MatchString(ref.target) || mayBeDirectory && repository.MatchString(ref.target) {
		return errRemote(at, ref.target)
	}
	path := ref.target
	if !filepath.IsAbs(path) {
		path = filepath.Join(dir, path)
	}
	r := b.read(path)
	if ref.role == asResource && errors.Is(r.err, errDirectory) {
		return nil
	}
	if r.err != nil {
		return at.errorf("%s: %w", ref.target, withoutPath(r.err))
	}
	b.checkedBytes += len(r.raw)
	if b.checkedBytes > maxFileBytes {
		return errBuildTooLarge(r.path)
	}
	if ref.role == asBytes {
		return nil
	}
	text, err := b.decode(r)
	if err != nil {
		return err
	}
	switch ref.role {
	case asResource:
		objects, err := parseManifest(r, &b.recorder.cache)
		b.declared = append(b.declared, objects...)
		if err == nil && len(objects) == 0 {
			b.recorder.emptyResources = append(b.recorder.emptyResources, r.path)
		}
		return err
	case asPlugin:
		return checkPlugins(r.path, text)
	case asYAML:
		return checkSyntax(r.path, text)
	}
	return nil
}

func checkInline(ref reference, at Position) error {
	// Kustomize takes the text for a path if it is not an object.
	if repository.MatchString(ref.target) {
		return errRemote(at, strings.Fields(ref.target)[0])
	}
	check := checkSyntax
	if ref.role == asPlugin {
		check = checkPlugins
	}
	if err := check("inline text", []byte(ref.target)); err != nil {
		return at.errorf("%w", err)
	}
	return nil
}

func checkPlugins(path string, text []byte) error {
	return eachDocument(path, text, func(d document, value any) error {
		fields, _ := value.(map[string]any)
		if fields["apiVersion"] != "builtin" || fields["kind"] == "HelmChartInflationGenerator" {
			return d.position(d.root).errorf("plugins, functions and Helm are not run: use kustomize's built-in fields")
		}
		if url := findRemote(value, false); url != "" {
			return errRemote(d.position(d.root), url)
		}
		return nil
	})
}

func findRemote(value any, isPath bool) string {
	switch value := value.(type) {
	case string:
		// Later lines belong to an inline patch, which may well mention a URL.
		if first, _, _ := strings.Cut(value, "\n"); isPath && remoteFile.MatchString(first) {
			return first
		}
	case []any:
		for _, element := range value {
			if url := findRemote(element, isPath); url != "" {
				return url
			}
		}
	case map[string]any:
		for key, element := range value {
			if url := findRemote(element, pathField.MatchString(key)); url != "" {
				return url
			}
		}
	}
	return ""
}

func errRemote(at Position, url string) error {
	return at.errorf("%s is remote, and only local files are used: download it and name the copy",
		urlCredentials.ReplaceAllString(url, "://"))
}

func (b *build) decode(r reading) ([]byte, error) {
	text, err := r.text()
	b.texts[r.path] = text
	b.hasSecret = b.hasSecret || mentionsSecret.Match(text)
	return text, err
}

// checkSyntax gives errors a line, and holds the text to the limits.
func checkSyntax(path string, text []byte) error {
	return eachDocument(path, text, func(document, any) error { return nil })
}

// findLine returns the first line that has the word outside a comment.
func findLine(path string, text []byte, word string) Position {
	word, _, _ = strings.Cut(word, "\n")
	number := 0
	for line := range bytes.Lines(text) {
		number++
		if code, _, _ := bytes.Cut(line, []byte("# ")); bytes.Contains(code, []byte(word)) {
			return Position{File: path, Line: number}
		}
	}
	return Position{File: path}
}
