package compose

import (
	"math"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// A document reads the values of one YAML document.
type document struct {
	*reader
	Document
	path  string
	scope scope
}

type pair struct {
	key   string
	at    Position
	value *yaml.Node
}

func (d document) at(node *yaml.Node) Position { return Position{d.path, d.FirstLine + node.Line - 1} }

func resolved(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func (d document) mayEnter(node *yaml.Node, depth int) bool {
	if depth > maxNesting {
		d.stop(d.at(node), "values are nested deeper than the limit of %d levels", maxNesting)
	}
	if node.Kind == yaml.SequenceNode && len(node.Content) > maxEntries || len(node.Content) > 2*maxEntries {
		d.stop(d.at(node), "there are more than the limit of %d entries", maxEntries)
	}
	return d.spend(d.at(node), valueWork+len(node.Value))
}

// pairs returns a mapping's own keys, and then those that it merges in with <<.
func (d document) pairs(node *yaml.Node, depth int) []pair {
	node = resolved(node)
	if !d.mayEnter(node, depth) || node.ShortTag() == "!!null" {
		return nil
	}
	if node.Kind != yaml.MappingNode {
		d.stop(d.at(node), "this must be a mapping of key: value lines")
		return nil
	}
	var pairs []pair
	var merged []*yaml.Node
	lines := map[string]int{}
	for i := 0; i < len(node.Content) && d.mayEnter(resolved(node.Content[i]), depth); i += 2 {
		key, value := resolved(node.Content[i]), resolved(node.Content[i+1])
		at := d.at(node.Content[i])
		switch {
		case key.Kind != yaml.ScalarNode:
			d.stop(at, "a key must be text: put quotes around it, or render the file if it is a template")
		case strings.HasPrefix(key.Value, "\u00a0"):
			d.stop(at, "the line is indented with no-break spaces, as pasted text may be: use ordinary spaces")
		case key.Tag == "!!merge" && value.Kind == yaml.SequenceNode:
			merged = append(merged, value.Content...)
		case key.Tag == "!!merge":
			merged = append(merged, value)
		case lines[key.Value] != 0:
			d.stop(at, "the key %.80q is already on line %d: remove one", key.Value, lines[key.Value])
		default:
			pairs, lines[key.Value] = append(pairs, pair{key.Value, at, value}), at.Line
		}
	}
	for _, other := range merged {
		for _, p := range d.pairs(other, depth+1) {
			if lines[p.key] == 0 {
				pairs, lines[p.key] = append(pairs, p), p.at.Line
			}
		}
	}
	return pairs
}

// fill gives an entry its fields, with their variables replaced.
func (d document) fill(e *entry, pairs []pair) {
	e.fields = d.mapping(e, slices.DeleteFunc(pairs, func(p pair) bool { return isExtension(p.key) }), nil)
}

// isExtension reports whether a key is for another program, or only holds anchors.
func isExtension(key string) bool { return strings.HasPrefix(key, "x-") && key != "x-knarr" }

func (d document) mapping(e *entry, pairs []pair, keys []string) map[string]any {
	fields := map[string]any{}
	for _, p := range pairs {
		below := append(slices.Clip(keys), p.key)
		e.places[strings.Join(below, ".")] = p.at
		if p.value.Tag == "!reset" || p.value.Tag == "!override" {
			e.resets = append(e.resets, below)
		}
		if p.value.Tag != "!reset" {
			fields[p.key] = d.value(e, p.value, below)
		}
	}
	return fields
}

func (d document) value(e *entry, node *yaml.Node, keys []string) any {
	node = resolved(node)
	path := strings.Join(keys, ".")
	if !d.mayEnter(node, len(keys)) || !d.spend(d.at(node), len(path)) {
		return nil
	}
	switch node.Kind {
	case yaml.MappingNode:
		return d.mapping(e, d.pairs(node, len(keys)), keys)
	case yaml.SequenceNode:
		items := make([]any, len(node.Content))
		for i, item := range node.Content {
			e.places[join(path, strconv.Itoa(i))] = d.at(item)
			items[i] = d.value(e, item, append(slices.Clip(keys), strconv.Itoa(i)))
		}
		return items
	}
	if value, isTyped := typedScalar(*node); isTyped {
		return value
	}
	text, err := d.substitute(d.at(node), node.Value, d.scope.variables)
	if err != nil {
		e.refuse(path, "%v", err)
	}
	return text
}

// typedScalar returns a null, a boolean or a number.
func typedScalar(node yaml.Node) (value any, isTyped bool) {
	if node.Tag == "!override" {
		node.Tag = ""
	}
	if !slices.Contains([]string{"!!null", "!!bool", "!!int", "!!float"}, node.ShortTag()) || node.Decode(&value) != nil {
		return nil, false
	}
	number, _ := value.(float64)
	return value, !math.IsNaN(number) && !math.IsInf(number, 0)
}
