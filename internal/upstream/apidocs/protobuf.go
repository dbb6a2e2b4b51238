package apidocs

import (
	"encoding/json"
	"io"
	"maps"
	"slices"

	"k8s.io/kube-openapi/pkg/handler"
	"k8s.io/kube-openapi/pkg/handler3"
)

type jsonObject = map[string]json.RawMessage

// v2Protobuf converts one path or definition at a time, because the converter needs many
// times the memory of its input. Protobuf reads concatenated messages as one.
func v2Protobuf(into io.Writer, document []byte) error {
	convert := func(piece jsonObject) error {
		text, err := json.Marshal(piece)
		if err != nil {
			return err
		}
		binary, err := handler.ToProtoBinary(text)
		if err == nil {
			_, err = into.Write(binary)
		}
		return err
	}
	var rest jsonObject
	if err := json.Unmarshal(document, &rest); err != nil {
		return err
	}
	// The converter insists on these three, and their empty values change nothing.
	required := jsonObject{"swagger": rest["swagger"], "info": []byte(`{"title":"","version":""}`), "paths": []byte(`{}`)}
	for _, section := range []string{"paths", "definitions"} {
		if rest[section] == nil {
			continue
		}
		var entries jsonObject
		if err := json.Unmarshal(rest[section], &entries); err != nil {
			return err
		}
		rest[section] = []byte(`{}`)
		for _, name := range slices.Sorted(maps.Keys(entries)) {
			entry, err := json.Marshal(jsonObject{name: entries[name]})
			if err != nil {
				return err
			}
			piece := maps.Clone(required)
			piece[section] = entry
			if err := convert(piece); err != nil {
				return err
			}
		}
	}
	return convert(rest)
}

func v3Protobuf(into io.Writer, document []byte) error {
	binary, err := handler3.ToV3ProtoBinary(document)
	if err == nil {
		_, err = into.Write(binary)
	}
	return err
}
