package adapt

import (
	"bytes"
	"encoding/json"
	"fmt"

	"knarr/internal/addon/live"
	"knarr/internal/addon/source"
)

// draft is an object while it is being adapted.
type draft struct {
	source.Object
	// fields is nil if no setting can change the object.
	fields map[string]any
	// conceal replaces the secret values in fields.
	conceal []func()
}

// newDrafts decodes only the objects that may change, since a file of CRDs can be very large.
func newDrafts(objects []source.Object, allMayChange bool) ([]*draft, error) {
	drafts := make([]*draft, len(objects))
	for i, object := range objects {
		d := &draft{Object: object}
		drafts[i] = d
		mayHavePods := bytes.Contains(d.JSON, []byte(`"containers"`)) && d.Kind.Group != "apiextensions.k8s.io"
		if !allMayChange && !d.hasVariables() && !mayHavePods && !canRestart(d.Kind) && d.Kind.Group != helmGroup {
			continue
		}
		var err error
		d.fields, err = decode(d.JSON)
		if err != nil {
			return nil, d.failf("%v", err)
		}
	}
	return drafts, nil
}

// decode keeps numbers as they are written.
func decode(object []byte) (fields map[string]any, err error) {
	decoder := json.NewDecoder(bytes.NewReader(object))
	decoder.UseNumber()
	err = decoder.Decode(&fields)
	return fields, err
}

func encode(decoded any) []byte {
	// What was decoded from JSON can be encoded again.
	text, _ := json.Marshal(decoded)
	return text
}

func (d *draft) hasVariables() bool { return bytes.Contains(d.JSON, []byte(opening)) }

func (d *draft) is(kind string) bool { return d.Kind.GroupKind().String() == kind }

func (d *draft) failf(format string, args ...any) error {
	return failf(d.Position, "%s %s: %s", d.Kind.Kind, d.Name, fmt.Sprintf(format, args...))
}

func (d *draft) annotate(key, value string) {
	section(d.fields, "metadata", "annotations")[key] = value
	d.readMetadata()
}

// readMetadata brings the Object up to date with fields.
func (d *draft) readMetadata() {
	object := live.Object{Object: d.fields}
	d.Name, d.Namespace, d.Annotations = object.GetName(), object.GetNamespace(), nil
	annotations, _ := at(d.fields, "metadata", "annotations").(map[string]any)
	for key, value := range annotations {
		if d.Annotations == nil {
			d.Annotations = map[string]string{}
		}
		d.Annotations[key], _ = value.(string)
	}
}

// section returns the map at a path, which it makes if there is none.
func section(fields map[string]any, path ...string) map[string]any {
	for _, key := range path {
		below, isMap := fields[key].(map[string]any)
		if !isMap {
			below = map[string]any{}
			fields[key] = below
		}
		fields = below
	}
	return fields
}

// at returns the value at a path, or nil.
func at(value any, path ...string) any {
	for _, key := range path {
		fields, _ := value.(map[string]any)
		value = fields[key]
	}
	return value
}

func textAt(value any, path ...string) string {
	text, _ := at(value, path...).(string)
	return text
}

func listAt(value any, path ...string) []any {
	list, _ := at(value, path...).([]any)
	return list
}
