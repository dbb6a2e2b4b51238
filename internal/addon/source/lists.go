package source

import (
	"bytes"
	"encoding/json"
	"regexp"
	"slices"
	"strings"
)

// A syntax tree takes up to a hundred times the memory of its text, so a large
// List, such as kubectl exports, is parsed one item at a time.

// largeListBytes is the most that is parsed whole without need.
const largeListBytes = 256 << 10

var itemsLine = regexp.MustCompile(`^items:([ \t]+#.*)?\s*$`)

func isList(fields map[string]any) bool {
	kind, _ := fields["kind"].(string)
	_, hasItems := fields["items"]
	// A custom kind may end in List too, but it has no items.
	return kind == "List" || hasItems && strings.HasSuffix(kind, "List")
}

// splitList returns the fields of a large List and its items, each as a list of
// one. It returns no items for anything else, and not all if there are too many.
func (s section) splitList() (list map[string]any, items []section) {
	if len(s.text) <= largeListBytes {
		return nil, nil
	}
	cut := cutYAMLItems
	if s.isJSON {
		cut = cutJSONItems
	}
	rest, items := cut(s)
	if len(items) == 0 {
		return nil, nil
	}
	// A mistake here is found again, and placed, when the List is parsed whole.
	_, value, _ := section{rest, s.start, s.isJSON}.parse(new(int))
	list, _ = value.(map[string]any)
	if _, wasCut := list["items"].([]any); !wasCut || !isList(list) {
		return nil, nil
	}
	return list, items
}

// cutYAMLItems takes the block sequence under a top-level items key out of the text.
func cutYAMLItems(s section) (rest []byte, items []section) {
	var head, dash []byte
	inItems, from, end, at := false, 0, 0, s.start
	for line := range bytes.Lines(s.text) {
		content := bytes.TrimLeft(line, " ")
		isBlank := len(bytes.TrimSpace(content)) == 0 || content[0] == '#'
		if inItems && dash == nil && !isBlank {
			dash = append(slices.Clone(line[:len(line)-len(content)]), '-')
		}
		afterDash, hasDash := bytes.CutPrefix(line, dash)
		switch {
		case !inItems:
			head, inItems = s.text[:end], bytes.HasPrefix(line, []byte("items:")) && itemsLine.Match(line)
		case isBlank:
		case hasDash && (len(afterDash) == 0 || afterDash[0] == ' ' || afterDash[0] == '\n'):
			items, from = append(items[:min(len(items), maxObjects+1)], section{start: at}), end
		case len(items) == 0:
			return nil, nil
		case len(content) == len(line):
			return slices.Concat(head, []byte("items: []\n"), s.text[end:]), items
		}
		end, at.Line = end+len(line), at.Line+1
		if len(items) > 0 {
			items[len(items)-1].text = s.text[from:end]
		}
	}
	if len(items) == 0 {
		return nil, nil
	}
	return slices.Concat(head, []byte("items: []\n")), items
}

// cutJSONItems empties the array under a top-level items key. The text is known
// to be valid, so the decoder cannot fail.
func cutJSONItems(s section) (rest []byte, items []section) {
	decoder := json.NewDecoder(bytes.NewReader(s.text))
	if opening, _ := decoder.Token(); opening != json.Delim('{') {
		return nil, nil
	}
	var raw json.RawMessage
	for key, _ := decoder.Token(); key != "items"; key, _ = decoder.Token() {
		if decoder.Decode(&raw) != nil {
			return nil, nil
		}
	}
	if opening, _ := decoder.Token(); opening != json.Delim('[') {
		return nil, nil
	}
	head := s.text[:decoder.InputOffset()]
	at, counted, end := s.start, 0, len(head)
	for decoder.More() && decoder.Decode(&raw) == nil {
		end = int(decoder.InputOffset())
		from := end - len(raw)
		at.Line, counted = at.Line+bytes.Count(s.text[counted:from], []byte("\n")), from
		item := section{slices.Concat([]byte("["), raw, []byte("]")), at, true}
		items = append(items[:min(len(items), maxObjects+1)], item)
	}
	return slices.Concat(head, s.text[end:]), items
}
