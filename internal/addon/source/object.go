package source

import (
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/runtime/schema"

	k3sv1 "knarr/pkg/apis/k3s/v1"
)

func parseManifest(r reading, cache *parseCache) ([]Object, error) {
	objects, err := parseObjects(r, cache)
	if err != nil {
		return nil, err
	}
	return objects, checkDistinct(objects)
}

func parseObjects(r reading, cache *parseCache) ([]Object, error) {
	text, err := r.text()
	if err != nil {
		return nil, err
	}
	c := collector{cache: cache}
	err = eachSection(r.path, text, c.addDocument)
	return c.objects, err
}

// A locator says where a node is.
type locator func(*yaml.Node) Position

type collector struct {
	objects    []Object
	aliasBytes int
	cache      *parseCache
}

func (c *collector) addDocument(s section) error {
	before := *c
	list, items := s.splitList()
	if len(items) == 0 {
		return c.addSection(s, nil)
	}
	if len(items) > maxObjects {
		return errTooManyObjects(items[maxObjects].start)
	}
	for _, item := range items {
		err := c.addSection(item, list)
		if syntax, _ := errors.AsType[syntaxError](err); syntax.needsContext {
			*c = before
			return c.addSection(s, nil)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// addSection takes a document, or else an item and the fields of its List.
func (c *collector) addSection(s section, list map[string]any) error {
	key := keyOf(s, list)
	parsed, known := c.cache.earlier[key]
	// What would exceed a limit is parsed again, to place the error.
	if known && len(c.objects)+len(parsed.objects) <= maxObjects && c.aliasBytes+parsed.aliasBytes <= maxAliasBytes {
		c.objects, c.aliasBytes = append(c.objects, parsed.movedTo(s.start)...), c.aliasBytes+parsed.aliasBytes
		c.cache.keep(key, parsed)
		return nil
	}
	before := *c
	d, value, err := s.parse(&c.aliasBytes)
	switch {
	case err != nil || value == nil:
	case list != nil:
		err = c.addItems(list, value, d.root, d.position)
	default:
		err = c.add(value, d.root, d.position)
	}
	if err == nil {
		added := slices.Clone(c.objects[len(before.objects):])
		c.cache.keep(key, parsedSection{added, s.start.Line, c.aliasBytes - before.aliasBytes})
	}
	return err
}

func (c *collector) add(value any, node *yaml.Node, locate locator) error {
	fields, ok := value.(map[string]any)
	if !ok {
		return locate(node).errorf("this is not a Kubernetes object: write a mapping with apiVersion, " +
			"kind and metadata, or a List of them")
	}
	if isList(fields) {
		return c.addItems(fields, fields["items"], child(node, "items"), locate)
	}
	if len(c.objects) == maxObjects {
		return errTooManyObjects(locate(node))
	}
	object, err := newObject(fields, node, locate)
	c.objects = append(c.objects, object)
	return err
}

func errTooManyObjects(at Position) error {
	return at.errorf("there are more than the limit of %d objects: split the file", maxObjects)
}

func (c *collector) addItems(list map[string]any, value any, node *yaml.Node, locate locator) error {
	items, ok := value.([]any)
	if !ok && value != nil {
		return locate(node).errorf("items must be a list")
	}
	kind, _ := list["kind"].(string)
	for i, item := range items {
		// The items of a typed list, as the apiserver returns it, have no type.
		if fields, ok := item.(map[string]any); ok && fields["kind"] == nil && fields["apiVersion"] == nil {
			fields["kind"], fields["apiVersion"] = strings.TrimSuffix(kind, "List"), list["apiVersion"]
		}
		itemNode := node
		if node.Kind == yaml.SequenceNode {
			itemNode = node.Content[i]
		}
		if err := c.add(item, itemNode, locate); err != nil {
			return err
		}
	}
	return nil
}

func newObject(fields map[string]any, node *yaml.Node, locate locator) (Object, error) {
	object := Object{Position: locate(node)}
	var err error
	fail := func(problem string, keys ...string) {
		if err == nil {
			err = locate(child(node, keys...)).errorf("%s %s", strings.Join(keys, "."), problem)
		}
	}
	text := func(in map[string]any, keys ...string) string {
		value := in[keys[len(keys)-1]]
		text, ok := value.(string)
		if !ok && value != nil {
			fail("must be a string: put quotes around the value", keys...)
		}
		return text
	}
	mapping := func(in map[string]any, keys ...string) map[string]any {
		value := in[keys[len(keys)-1]]
		mapping, ok := value.(map[string]any)
		if !ok && value != nil {
			fail("must be a mapping of key: value lines", keys...)
		}
		return mapping
	}

	apiVersion, kind := text(fields, "apiVersion"), text(fields, "kind")
	version, versionErr := schema.ParseGroupVersion(apiVersion)
	switch {
	case apiVersion == "" && fields["services"] != nil:
		fail("is missing: if this is a Compose file, name it compose.yaml and give it a folder of its own", "apiVersion")
	case apiVersion == "":
		fail("is missing: add it, such as apiVersion: v1, or move a file that is no manifest elsewhere", "apiVersion")
	case versionErr != nil || version.Version == "":
		fail("must be VERSION or GROUP/VERSION, such as apps/v1", "apiVersion")
	case kind == "":
		fail("is missing: add it, such as kind: ConfigMap", "kind")
	}
	object.Kind = version.WithKind(kind)

	metadata := mapping(fields, "metadata")
	object.Name, object.Namespace = text(metadata, "metadata", "name"), text(metadata, "metadata", "namespace")
	switch {
	case object.Name == "" && metadata["generateName"] != nil:
		fail("cannot be managed, as each apply would make another object: use metadata.name", "metadata", "generateName")
	case object.Name == "":
		fail("is missing: give the object a name", "metadata", "name")
	}
	labels := mapping(metadata, "metadata", "labels")
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		text(labels, "metadata", "labels", key)
	}
	if annotations := mapping(metadata, "metadata", "annotations"); len(annotations) > 0 {
		object.Annotations = make(map[string]string, len(annotations))
		for _, key := range slices.Sorted(maps.Keys(annotations)) {
			object.Annotations[key] = text(annotations, "metadata", "annotations", key)
		}
	}
	if err != nil {
		return Object{}, err
	}
	object.JSON, err = json.Marshal(fields)
	if err != nil {
		return Object{}, object.Position.errorf("%w", err)
	}
	return object, nil
}

// derivedObject checks an object that no file spells out.
func derivedObject(fields map[string]any, at Position) (Object, error) {
	return newObject(fields, &yaml.Node{}, func(*yaml.Node) Position { return at })
}

func checkDistinct(objects []Object) error {
	seen := make(map[k3sv1.ObjectKey]Position, len(objects))
	for _, object := range objects {
		if first, ok := seen[object.Key()]; ok {
			return object.Position.errorf("%s is already declared at %s: remove or rename one", object.Reference(), first)
		}
		seen[object.Key()] = object.Position
	}
	return nil
}
