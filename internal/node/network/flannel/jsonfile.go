package flannel

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"

	"knarr/internal/base/textfile"
)

const maxFileSize = 1 << 20

// object is a JSON object whose values are passed on as they are.
type object map[string]json.RawMessage

// jsonFile is a file that the user wrote and named in an option.
type jsonFile struct {
	option, path string
	text         []byte
}

func readJSONFile(option, path string) (jsonFile, error) {
	text, err := textfile.Read(path, maxFileSize)
	if err != nil {
		return jsonFile{}, fmt.Errorf("--%s: %w", option, err)
	}
	return jsonFile{option, path, text}, nil
}

func decodeFile[T any](f jsonFile, into *T) error {
	var syntax *json.SyntaxError
	var mismatch *json.UnmarshalTypeError
	switch err := json.Unmarshal(f.text, into); {
	case errors.As(err, &syntax):
		return f.errorAt(int(syntax.Offset)-1, "this is not JSON: "+syntax.Error())
	case errors.As(err, &mismatch) && mismatch.Field == "":
		return f.errorAt(0, "the file must hold one JSON object")
	case errors.As(err, &mismatch):
		return f.errorAt(int(mismatch.Offset)-1, fmt.Sprintf("%s cannot be a JSON %s", mismatch.Field, mismatch.Value))
	case err != nil:
		return fmt.Errorf("--%s: %s: %w", f.option, f.path, err)
	}
	return nil
}

// errorAbout points at the first place where word stands in quotes.
func (f jsonFile) errorAbout(word, message string) error {
	return f.errorAt(bytes.Index(bytes.ToLower(f.text), bytes.ToLower([]byte(`"`+word+`"`))), message)
}

func (f jsonFile) errorAt(offset int, message string) error {
	line := 1 + bytes.Count(f.text[:min(max(offset, 0), len(f.text))], []byte("\n"))
	return fmt.Errorf("--%s: %s:%d: %s", f.option, f.path, line, message)
}
