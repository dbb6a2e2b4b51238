package lab

import (
	"io/fs"
	"os"
	"path/filepath"
)

// WriteFile writes a file on the host, in place, and makes its directories. A
// new file has mode 0644.
func (h *Host) WriteFile(path, content string) {
	h.t.Helper()
	must(h.t, "write on "+h.Name, h.Do(func() error {
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			return err
		}
		return os.WriteFile(path, []byte(content), 0o644)
	}))
}

// ReadFile reads a file that must exist on the host.
func (h *Host) ReadFile(path string) string {
	h.t.Helper()
	content, err := h.TryReadFile(path)
	must(h.t, "read on "+h.Name, err)
	return content
}

// TryReadFile reads a file on the host.
func (h *Host) TryReadFile(path string) (string, error) {
	var content []byte
	err := h.Do(func() (err error) {
		content, err = os.ReadFile(path)
		return err
	})
	return string(content), err
}

// Remove removes a file or a whole directory that must exist on the host.
func (h *Host) Remove(path string) {
	h.t.Helper()
	must(h.t, "remove on "+h.Name, h.Do(func() error {
		if _, err := os.Lstat(path); err != nil {
			return err
		}
		return os.RemoveAll(path)
	}))
}

// Stat describes a file on the host, following links as the host would.
func (h *Host) Stat(path string) (info fs.FileInfo, err error) {
	err = h.Do(func() error {
		info, err = os.Stat(path)
		return err
	})
	return info, err
}
