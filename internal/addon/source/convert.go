package source

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// nodeBytes is what an expanded value counts for, besides its text.
const nodeBytes = 16

// A converter turns a syntax tree into the values that JSON has.
type converter struct {
	document
	// aliasBytes is shared by the documents of a file.
	aliasBytes *int
	// alias is the outermost one that is being expanded.
	alias *yaml.Node
}

func (c *converter) value(node *yaml.Node, depth int) (any, error) {
	if depth > maxNesting {
		return nil, errTooDeep(c.position(node))
	}
	if c.alias != nil {
		*c.aliasBytes += nodeBytes + len(node.Value)
		if *c.aliasBytes > maxAliasBytes {
			return nil, c.position(c.alias).errorf("aliases expand to more than the limit of %d MiB", maxAliasBytes>>20)
		}
	}
	switch node.Kind {
	case yaml.AliasNode:
		if c.alias == nil {
			c.alias = node
			defer func() { c.alias = nil }()
		}
		return c.value(node.Alias, depth+1)
	case yaml.MappingNode:
		return c.mapping(node, depth+1)
	case yaml.SequenceNode:
		values := make([]any, len(node.Content))
		for i, element := range node.Content {
			value, err := c.value(element, depth+1)
			if err != nil {
				return nil, err
			}
			values[i] = value
		}
		return values, nil
	}
	value, err := scalar(node)
	if err != nil {
		return nil, c.position(node).errorf("%w", err)
	}
	return value, nil
}

func (c *converter) mapping(node *yaml.Node, depth int) (any, error) {
	fields := make(map[string]any, len(node.Content)/2)
	written := map[string]*yaml.Node{}
	for i := 0; i < len(node.Content); i += 2 {
		keyNode := node.Content[i]
		key, err := c.key(keyNode, depth)
		if err != nil {
			return nil, err
		}
		value, err := c.value(node.Content[i+1], depth)
		if err != nil {
			return nil, err
		}
		if keyNode.Tag == "!!merge" {
			if !mergeInto(fields, value) {
				return nil, c.position(keyNode).errorf("<< needs a mapping or a list of mappings")
			}
			continue
		}
		if first := written[key]; first != nil {
			return nil, c.position(keyNode).errorf("the key %.80q is already on line %d: remove one, "+
				"or put --- between objects",
				key, c.position(first).Line)
		}
		fields[key], written[key] = value, keyNode
	}
	return fields, nil
}

func (c *converter) key(node *yaml.Node, depth int) (string, error) {
	value, err := c.value(node, depth)
	if err != nil {
		return "", err
	}
	switch value := value.(type) {
	case string:
		if node.Style == 0 && strings.HasPrefix(value, noBreakSpace) {
			return "", c.position(node).errorf("the line is indented with no-break spaces, as pasted text may be: " +
				"use ordinary spaces")
		}
		return value, nil
	case bool, int, int64, uint64:
		return fmt.Sprint(value), nil
	case float64:
		return strconv.FormatFloat(value, 'g', -1, 32), nil
	}
	return "", c.position(node).errorf("a key must be text: put quotes around it, or render the file if it is a template")
}

// mergeInto overwrites the keys that came before the merge key. The YAML
// specification says otherwise, but kubectl does this.
func mergeInto(fields map[string]any, value any) bool {
	sources, isList := value.([]any)
	if !isList {
		sources = []any{value}
	}
	for _, source := range slices.Backward(sources) {
		source, ok := source.(map[string]any)
		if !ok {
			return false
		}
		maps.Copy(fields, source)
	}
	return true
}
