package adapt

import (
	"bytes"
	"strings"

	"knarr/internal/addon/source"
)

// WithoutVariables returns an object's JSON with null for each value that has a variable, so
// that the rest can be checked against its type.
func WithoutVariables(object source.Object) []byte {
	if !bytes.Contains(object.JSON, []byte(opening)) {
		return object.JSON
	}
	fields, err := decode(object.JSON)
	if err != nil {
		return object.JSON
	}
	return encode(withoutVariables(fields))
}

func withoutVariables(value any) any {
	switch value := value.(type) {
	case map[string]any:
		for key, child := range value {
			value[key] = withoutVariables(child)
		}
	case []any:
		for i, item := range value {
			value[i] = withoutVariables(item)
		}
	case string:
		if strings.Contains(value, opening) {
			return nil
		}
	}
	return value
}
