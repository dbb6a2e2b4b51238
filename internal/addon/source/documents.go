package source

import (
	"path/filepath"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
)

// jsonStart allows for a comment, so that the error can name it.
var jsonStart = regexp.MustCompile(`^\s*(\{|//|/\*)`)

// A document is the syntax tree of one YAML document or JSON value.
type document struct {
	root *yaml.Node
	// start is the position of the tree's line 1.
	start Position
}

func (d document) position(node *yaml.Node) Position {
	return d.start.onLine(d.start.Line + node.Line - 1)
}

// eachDocument visits the documents that are not empty, holding one at a time.
func eachDocument(path string, text []byte, visit func(d document, value any) error) error {
	aliasBytes := 0
	convert := func(d document) error {
		c := converter{document: d, aliasBytes: &aliasBytes}
		value, err := c.value(d.root, 0)
		if err != nil || value == nil {
			return err
		}
		return visit(d, value)
	}
	if jsonStart.Match(text) {
		err := checkJSON(path, text)
		if err == nil {
			return eachJSON(path, text, convert)
		}
		// YAML would accept some broken JSON, and take a comment for a value.
		if strings.EqualFold(filepath.Ext(path), ".json") {
			return err
		}
	}
	return eachYAML(path, text, convert)
}

func errTooManyParts(at Position) error {
	return at.errorf("the document has more than the limit of %d lines and list entries: split it", maxDocumentParts)
}

func errTooDeep(at Position) error {
	return at.errorf("values are nested deeper than the limit of %d levels", maxNesting)
}

// child returns the node under the keys or, failing that, the nearest above it.
func child(node *yaml.Node, keys ...string) *yaml.Node {
	if len(keys) == 0 || node.Kind != yaml.MappingNode {
		return node
	}
	for i := 0; i < len(node.Content); i += 2 {
		if node.Content[i].Value == keys[0] {
			return child(node.Content[i+1], keys[1:]...)
		}
	}
	return node
}
