package source

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"

	"go.yaml.in/yaml/v3"
)

var quotedCharacter = regexp.MustCompile(`'.+?' `)

// eachJSON checks each value before it is visited, as errors from tokens have no true offset.
func eachJSON(path string, text []byte, visit func(section) error) error {
	decoder := json.NewDecoder(bytes.NewReader(text))
	start, counted := Position{File: path, Line: 1}, 0
	for {
		var raw json.RawMessage
		start.Document++
		err := decoder.Decode(&raw)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return explainJSON(text, start, err)
		}
		from := int(decoder.InputOffset()) - len(raw)
		start.Line, counted = start.Line+bytes.Count(text[counted:from], []byte("\n")), from
		if err := visit(section{raw, start, true}); err != nil {
			return err
		}
	}
}

func explainJSON(text []byte, at Position, err error) error {
	before, problem := bytes.TrimRight(text, " \t\n"), "the text ends too soon"
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		before = text[:min(max(int(syntax.Offset)-1, 0), len(text))]
		problem = quotedCharacter.ReplaceAllString(syntax.Error(), "")
		switch rest := text[len(before):]; {
		case bytes.HasPrefix(rest, []byte("/")), bytes.HasPrefix(rest, []byte("#")):
			problem = "JSON has no comments: remove it"
		case bytes.HasSuffix(bytes.TrimSpace(before), []byte(",")) && bytes.IndexAny(rest, "]}") == 0:
			problem = "remove the comma before the closing bracket"
		}
	}
	return at.onLine(1+bytes.Count(before, []byte("\n"))).errorf("invalid JSON: %s", problem)
}

// A jsonReader builds YAML's kind of tree, so that both formats share the rest.
// The YAML parser itself refuses streams, and some of JSON's escapes.
type jsonReader struct {
	section
	decoder *json.Decoder
	offset  int64
	at      Position
	parts   int
}

func jsonTree(s section) (*yaml.Node, error) {
	r := jsonReader{decoder: json.NewDecoder(bytes.NewReader(s.text)), section: s, at: s.start}
	r.decoder.UseNumber()
	return r.node(0)
}

func (r *jsonReader) token() (json.Token, error) {
	token, err := r.decoder.Token()
	if err != nil {
		return nil, r.at.errorf("invalid JSON")
	}
	offset := r.decoder.InputOffset()
	r.at.Line += bytes.Count(r.text[r.offset:offset], []byte("\n"))
	r.offset = offset
	return token, nil
}

func (r *jsonReader) node(depth int) (*yaml.Node, error) {
	if depth > maxNesting {
		return nil, errTooDeep(r.at)
	}
	// A line is a key and a value.
	r.parts++
	if r.parts > 2*maxDocumentParts {
		return nil, errTooManyParts(r.at)
	}
	token, err := r.token()
	if err != nil {
		return nil, err
	}
	node := &yaml.Node{Kind: yaml.ScalarNode, Line: r.at.Line - r.start.Line + 1}
	switch token := token.(type) {
	case nil:
	case string:
		node.Style, node.Value = yaml.DoubleQuotedStyle, token
	case json.Delim:
		node.Kind = yaml.SequenceNode
		if token == '{' {
			node.Kind = yaml.MappingNode
		}
		for r.decoder.More() {
			element, err := r.node(depth + 1)
			if err != nil {
				return nil, err
			}
			node.Content = append(node.Content, element)
		}
		_, err = r.token()
	default:
		node.Value = fmt.Sprint(token)
	}
	return node, err
}
