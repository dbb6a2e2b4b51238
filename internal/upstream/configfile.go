package upstream

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"

	"knarr/internal/base/textfile"
	"knarr/internal/host"
)

const maxConfigBytes = 1 << 20

// fillConfig is for a daemon that ignores its flags once --config names a file. It points that flag at a
// copy in which the given flags fill the fields that the file leaves out or empty. fields maps a flag to
// its field's dotted path. The copy lasts until release.
func fillConfig(flags *pflag.FlagSet, fields map[string]string) (release func(), err error) {
	path := flags.Lookup("config").Value
	if path.String() == "" {
		return func() {}, nil
	}
	text, err := textfile.Read(path.String(), maxConfigBytes)
	if err != nil {
		return nil, invalidArguments(flags.Name(), err)
	}
	text, err = fill(text, flags, fields)
	if err != nil {
		return nil, invalidArguments(flags.Name(), fmt.Errorf("%s: %w", path, err))
	}
	file, err := host.MemoryFile(flags.Name(), bytes.NewReader(text))
	if err != nil {
		return nil, err
	}
	return func() { _ = file.Close() }, path.Set(host.FDPath(file))
}

func fill(text []byte, flags *pflag.FlagSet, fields map[string]string) ([]byte, error) {
	var settings unstructured.Unstructured
	text, err := yaml.ToJSON(text)
	if err == nil {
		err = settings.UnmarshalJSON(text)
	}
	if err != nil {
		return nil, err
	}
	for name, field := range fields {
		path := strings.Split(field, ".")
		// Exported files spell out their unset fields.
		own, _, _ := unstructured.NestedFieldNoCopy(settings.Object, path...)
		if !flags.Changed(name) || own != nil && own != "" {
			continue
		}
		if section, found := settings.Object[path[0]]; found && section == nil {
			delete(settings.Object, path[0])
		}
		err = cmp.Or(err, setField(settings.Object, path, flags.Lookup(name).Value))
	}
	if err != nil {
		return nil, err
	}
	return settings.MarshalJSON()
}

func setField(settings map[string]any, path []string, value pflag.Value) error {
	if list, isList := value.(pflag.SliceValue); isList {
		return unstructured.SetNestedStringSlice(settings, list.GetSlice(), path...)
	}
	switch value.Type() {
	case "bool":
		return unstructured.SetNestedField(settings, value.String() == "true", path...)
	case "int32", "float32":
		return unstructured.SetNestedField(settings, json.Number(value.String()), path...)
	default:
		return unstructured.SetNestedField(settings, value.String(), path...)
	}
}
