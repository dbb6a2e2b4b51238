// Package textfile reads the text files that people write, whichever editor
// or system saved them.
package textfile

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"syscall"
)

// Read returns the file's text as Decode does. It refuses a file of more than
// maxBytes, and anything that could block, such as a pipe. Errors name the path.
func Read(path string, maxBytes int64) ([]byte, error) {
	// Without O_NONBLOCK, opening a FIFO waits for a writer.
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()

	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	switch {
	case info.IsDir():
		return nil, fmt.Errorf("%s is a directory, not a file", path)
	case isNullDevice(info):
		return nil, nil
	case !info.Mode().IsRegular():
		return nil, fmt.Errorf("%s is a pipe or a device: save the text in an ordinary file", path)
	case info.Size() > maxBytes:
		return nil, tooLarge(path, maxBytes)
	}
	// The size can be wrong: files grow, and those in /proc report zero.
	raw, err := io.ReadAll(io.LimitReader(file, maxBytes))
	if err != nil {
		return nil, err
	}
	if n, _ := file.Read(make([]byte, 1)); n > 0 {
		return nil, tooLarge(path, maxBytes)
	}
	text, err := Decode(raw)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return text, nil
}

func isNullDevice(info fs.FileInfo) bool {
	null, err := os.Stat(os.DevNull)
	return err == nil && os.SameFile(info, null)
}

func tooLarge(path string, maxBytes int64) error {
	return fmt.Errorf("%s is larger than the limit of %d bytes", path, maxBytes)
}
