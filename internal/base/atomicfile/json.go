package atomicfile

import (
	"encoding/json"
	"os"
)

// WriteJSON saves a value in a file that only its owner may read.
func WriteJSON[T any](path string, value T) error {
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return Write(path, text, 0o600)
}

// ReadJSON returns what WriteJSON has saved. A file that is missing or damaged gives the zero value.
func ReadJSON[T any](path string) (value T, found bool) {
	var read T
	if text, err := os.ReadFile(path); err != nil || json.Unmarshal(text, &read) != nil {
		return value, false
	}
	return read, true
}
