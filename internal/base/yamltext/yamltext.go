// Package yamltext reads settings from YAML as people type it, and finds the line of a syntax error.
package yamltext

import (
	"bytes"
	"errors"
	"io"
	"regexp"
	"slices"
	"sort"
	"strings"

	"go.yaml.in/yaml/v3"
)

var (
	yamlErrorPrefix = regexp.MustCompile(`^yaml: (line \d+: )?`)
	missingSpace    = regexp.MustCompile(`^\s*[-\w+]+(:\S|\s*=)`)
	tabInIndent     = regexp.MustCompile(`^ *\t`)
)

// Parse returns the top node of each document that is not empty. Nodes
// keep each scalar's spelling and line, and leave aliases unexpanded.
func Parse(text []byte) ([]*yaml.Node, error) {
	var roots []*yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	for {
		var document yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return roots, nil
		}
		if err != nil {
			return nil, err
		}
		if root := document.Content[0]; !IsNull(root) {
			roots = append(roots, root)
		}
	}
}

// IsNull reports whether a value is empty or null.
func IsNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.Tag == "!!null" }

// Locate finds the line of an error from Parse. The parser's own line is often missing
// or that of the enclosing block, so look for the shortest beginning of the
// text that fails in the same way.
func Locate(text []byte, err error) (line int, message string) {
	reason := func(err error) string { return yamlErrorPrefix.ReplaceAllString(err.Error(), "") }
	lines := bytes.SplitAfter(text, []byte("\n"))
	index := sort.Search(len(lines)-1, func(i int) bool {
		_, partErr := Parse(bytes.Join(lines[:i+1], nil))
		return partErr != nil && reason(partErr) == reason(err)
	})
	message = reason(err)
	switch {
	case strings.HasPrefix(message, "unknown anchor"),
		strings.Contains(message, "alphabetic or numeric") && bytes.ContainsRune(lines[index], '*'):
		// The parser quotes the anchor, which may be a secret.
		message = "put a value that starts with * in quotes"
	case strings.HasPrefix(message, "mapping values are not allowed"), strings.HasSuffix(message, "<document start>"):
		// The line above was read as plain text, and may be the one at fault.
		if above := lastContentLine(lines[:index]); above >= 0 && lineHint(lines[above]) != "" {
			index = above
		}
		message = "check the indentation, and put a value that holds \": \" in quotes"
	}
	if hint := lineHint(lines[index]); hint != "" {
		message = hint
	}
	return index + 1, "invalid YAML: " + message
}

func lastContentLine(lines [][]byte) int {
	for i := len(lines) - 1; i >= 0; i-- {
		if text := bytes.TrimSpace(lines[i]); len(text) > 0 && text[0] != '#' {
			return i
		}
	}
	return -1
}

// lineHint names the typing mistakes that are hard to see.
func lineHint(text []byte) string {
	switch {
	case tabInIndent.Match(text):
		return "indent with spaces, not tabs"
	case bytes.ContainsRune(text, '\u00a0'):
		return "this line has a no-break space: retype its spaces"
	case bytes.HasPrefix(text, []byte("```")):
		return "remove the Markdown fence"
	case missingSpace.Match(text):
		return `write "key: value", with a colon and a space`
	}
	return ""
}

// Scalar returns a value as it was typed, so that 007 and 0640 survive.
func Scalar(node *yaml.Node) (string, error) {
	if node.Alias != nil {
		node = node.Alias
	}
	quoted := node.Style&(yaml.SingleQuotedStyle|yaml.DoubleQuotedStyle|yaml.LiteralStyle|yaml.FoldedStyle) != 0
	switch {
	case node.Kind == yaml.MappingNode:
		return "", errors.New(`takes text, not a mapping: write name=value, or put text that holds ": " in quotes`)
	case node.Kind != yaml.ScalarNode:
		return "", errors.New("takes text here, not a list")
	case node.Style&yaml.TaggedStyle != 0 && !slices.Contains([]string{"!!str", "!!int", "!!bool", "!!null"}, node.Tag):
		return "", errors.New("put a value that starts with ! in quotes")
	case node.Anchor != "" && node.Value == "" && !quoted:
		return "", errors.New("put a value that starts with & in quotes")
	case IsNull(node):
		return "", nil
	case !quoted && strings.IndexAny(node.Value, "“”„‘’") == 0:
		return "", errors.New("has typographic quotes: retype them as plain ones")
	}
	return node.Value, nil
}
