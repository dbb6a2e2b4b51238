package source

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

func parseManifest(r reading) ([]Object, error) {
	objects, err := parseObjects(r)
	if err != nil {
		return nil, err
	}
	return objects, checkDistinct(objects)
}

func parseObjects(r reading) ([]Object, error) {
	text, err := r.text()
	if err != nil {
		return nil, err
	}
	var c collector
	err = eachDocument(r.path, text, func(d document, value any) error {
		return c.add(value, d.root, d.position)
	})
	return c.objects, err
}

// A locator says where a node is.
type locator func(*yaml.Node) Position

type collector struct{ objects []Object }

func (c *collector) add(value any, node *yaml.Node, locate locator) error {
	fields, ok := value.(map[string]any)
	if !ok {
		return locate(node).errorf("this is not a Kubernetes object: write a mapping with apiVersion, kind and metadata, or a List of them")
	}
	kind, _ := fields["kind"].(string)
	// A custom kind may end in List too, but it has no items.
	if items, has := fields["items"]; kind == "List" || has && strings.HasSuffix(kind, "List") {
		return c.addItems(fields, items, child(node, "items"), locate)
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
	if object.JSON, err = json.Marshal(fields); err != nil {
		return Object{}, object.Position.errorf("%w", err)
	}
	return object, nil
}

// derivedObject checks an object that no file spells out.
func derivedObject(fields map[string]any, at Position) (Object, error) {
	return newObject(fields, &yaml.Node{}, func(*yaml.Node) Position { return at })
}

type identity struct {
	kind            schema.GroupKind
	namespace, name string
}

func (o Object) identity() identity {
	id := identity{o.Kind.GroupKind(), o.Namespace, o.Name}
	if id.namespace == "" {
		id.namespace = "default"
	}
	return id
}

func (o Object) describe() string {
	if o.Namespace == "" {
		return o.Kind.Kind + " " + o.Name
	}
	return o.Kind.Kind + " " + o.Namespace + "/" + o.Name
}

func checkDistinct(objects []Object) error {
	seen := make(map[identity]Position, len(objects))
	for _, object := range objects {
		if first, ok := seen[object.identity()]; ok {
			return object.Position.errorf("%s is already declared at %s: remove or rename one", object.describe(), first)
		}
		seen[object.identity()] = object.Position
	}
	return nil
}
