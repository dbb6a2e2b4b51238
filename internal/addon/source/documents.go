package source

import (
	"bytes"
	"path/filepath"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
)

var (
	// jsonStart allows for a comment, so that the error can name it.
	jsonStart = regexp.MustCompile(`^\s*(\{|//|/\*)`)
	mayBeList = regexp.MustCompile(`kind["']?\s*:\s*["']?\w*List\b`)
)

// A document is the syntax tree of one YAML document or JSON value.
type document struct {
	root *yaml.Node
	// start is the position of the tree's line 1.
	start Position
}

func (d document) position(node *yaml.Node) Position {
	return d.start.onLine(d.start.Line + node.Line - 1)
}

// A section is text that can be parsed alone: a YAML document, a JSON value, or
// one item of a List.
type section struct {
	text   []byte
	start  Position
	isJSON bool
}

func eachSection(path string, text []byte, visit func(section) error) error {
	if jsonStart.Match(text) {
		err := eachJSON(path, text, func(section) error { return nil })
		if err == nil {
			return eachJSON(path, text, visit)
		}
		// YAML would accept some broken JSON, and take a comment for a value.
		if strings.EqualFold(filepath.Ext(path), ".json") {
			return err
		}
	}
	return eachYAML(path, text, visit)
}

// eachDocument visits the documents that are not empty, holding one at a time.
func eachDocument(path string, text []byte, visit func(d document, value any) error) error {
	aliasBytes := 0
	return eachSection(path, text, func(s section) error {
		d, value, err := s.parse(&aliasBytes)
		if err != nil || value == nil {
			return err
		}
		return visit(d, value)
	})
}

// parse adds what the section's aliases expand to, to the count for its file.
func (s section) parse(aliasBytes *int) (document, any, error) {
	if contentBytes(s.text) > maxObjectBytes && !mayBeList.Match(s.text) {
		return document{}, nil, s.start.errorf("the object is larger than the %d MiB that the Kubernetes API "+
			"accepts: split it", maxObjectBytes>>20)
	}
	tree := yamlTree
	if s.isJSON {
		tree = jsonTree
	}
	root, err := tree(s)
	if err != nil {
		return document{}, nil, err
	}
	c := converter{document: document{root, s.start}, aliasBytes: aliasBytes}
	value, err := c.value(root, 0)
	return c.document, value, err
}

// contentBytes leaves out indentation and comment lines, which the API is not sent.
func contentBytes(text []byte) (size int) {
	for line := range bytes.Lines(text) {
		line = bytes.TrimSpace(line)
		if !bytes.HasPrefix(line, []byte("#")) {
			size += len(line)
		}
	}
	return size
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
