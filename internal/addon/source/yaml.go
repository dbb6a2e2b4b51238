package source

import (
	"bytes"
	"errors"
	"io"
	"regexp"
	"slices"
	"sort"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// maxBisectBytes bounds the documents that are parsed again to place an error.
const maxBisectBytes = 256 << 10

// The YAML library has no typed errors, so these match its wording.
var (
	yamlError = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)`)
	// cutShort is what it says of text that uses an anchor from outside, or whose
	// quotes or brackets close outside.
	cutShort = regexp.MustCompile(`anchor|end of stream|expected ',' or|node content`)
)

// syntaxError says that a section is not valid YAML.
type syntaxError struct {
	problem string
	// needsContext says that it may be valid as a part of the List that it was cut from.
	needsContext bool
}

func (e syntaxError) Error() string { return "invalid YAML: " + e.problem }

// eachYAML splits the text at its markers first, as kubectl does, so that
// neither anchors nor errors cross from one document to the next.
func eachYAML(path string, text []byte, visit func(section) error) error {
	start := Position{File: path, Line: 1}
	from, offset, number := 0, 0, 0
	marked, hasContent := false, false
	finish := func() error {
		if marked || hasContent {
			start.Document++
		}
		if !hasContent {
			return nil
		}
		return visit(section{text: text[from:offset], start: start})
	}
	for line := range bytes.Lines(text) {
		number++
		rest := line
		if isMarker(line) {
			if err := finish(); err != nil {
				return err
			}
			rest = line[3:]
			from, start.Line, marked, hasContent = offset+3, number, line[0] == '-', false
		}
		offset += len(line)
		if hasContent {
			continue
		}
		trimmed := bytes.TrimSpace(rest)
		isDirective := bytes.HasPrefix(line, []byte("%YAML "))
		hasContent = len(trimmed) > 0 && trimmed[0] != '#' && !isDirective
		if !hasContent {
			from, start.Line = offset, number+1
		}
	}
	return finish()
}

func isMarker(line []byte) bool {
	return (bytes.HasPrefix(line, []byte("---")) || bytes.HasPrefix(line, []byte("..."))) &&
		(len(line) == 3 || strings.IndexByte(" \t\n#", line[3]) >= 0)
}

func yamlTree(s section) (*yaml.Node, error) {
	parts := 0
	for _, mark := range []string{"\n", ",", "[", "{", "- "} {
		parts += bytes.Count(s.text, []byte(mark))
	}
	if parts > maxDocumentParts {
		return nil, errTooManyParts(s.start)
	}
	root, err := parseYAML(s.text)
	if err != nil {
		return nil, explainYAML(s.text, s.start, err)
	}
	return root, nil
}

func parseYAML(text []byte) (*yaml.Node, error) {
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	var tree, more yaml.Node
	if err := decoder.Decode(&tree); err != nil {
		return nil, err
	}
	if err := decoder.Decode(&more); !errors.Is(err, io.EOF) {
		return nil, errors.New("more text follows the end of the document: check the indentation, or put --- before it")
	}
	return tree.Content[0], nil
}

func explainYAML(text []byte, start Position, err error) error {
	match := yamlError.FindStringSubmatch(err.Error())
	line, _ := strconv.Atoi(match[1])
	problem := match[2]
	if len(text) <= maxBisectBytes {
		// The library names the start of the enclosing block, or no line at all.
		// The culprit ends the shortest text that fails in the same way.
		lines := slices.Collect(bytes.Lines(text))
		index := sort.Search(len(lines)-1, func(i int) bool {
			_, other := parseYAML(bytes.Join(lines[:i+1], nil))
			return other != nil && other.Error() == err.Error()
		})
		line = index + 1
		// The library may only notice on the line after the mistake.
		for i := index; i >= max(index-1, 0); i-- {
			if mistake := commonMistake(string(lines[i])); mistake != "" {
				line, problem = i+1, mistake
				break
			}
		}
	}
	at := start.onLine(start.Line + max(line, 1) - 1)
	needsContext := cutShort.MatchString(problem)
	switch {
	case strings.Contains(problem, "anchor"):
		// The library quotes the name, which may be a password that starts with *.
		problem = "an alias names no anchor in this document: put quotes around a value that starts with *"
	case strings.Contains(problem, "max depth"):
		return errTooDeep(at)
	}
	return &Error{at, syntaxError{problem, needsContext}}
}

const noBreakSpace = "\u00a0"

func commonMistake(line string) string {
	line = strings.TrimLeft(line, " ")
	switch {
	case strings.HasPrefix(line, "\t"):
		return "the line is indented with a tab: use spaces"
	case strings.HasPrefix(line, "```"):
		return "the line is a Markdown fence: remove it"
	case strings.HasPrefix(line, "//"):
		return "// does not start a comment: remove the line"
	case strings.HasPrefix(line, noBreakSpace), strings.Contains(line, ":"+noBreakSpace):
		return "the line has a no-break space, as pasted text may: use ordinary spaces"
	}
	return ""
}
