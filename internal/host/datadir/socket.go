package datadir

import (
	"errors"
	"net"
	"os"
	"path/filepath"

	"knarr/internal/base/atomicfile"
)

// PrivateSocket is where ListenPrivate listens.
func PrivateSocket(name string) string { return filepath.Join(RunDir, "private", name) }

// ListenPrivate opens a Unix socket that only root can reach, in place of one
// that a dead process left.
func ListenPrivate(name string) (net.Listener, error) {
	path := PrivateSocket(name)
	dir := filepath.Dir(path)
	if err := errors.Join(os.MkdirAll(dir, 0o700), os.Chmod(dir, 0o700)); err != nil {
		return nil, err
	}
	if err := atomicfile.Remove(path); err != nil {
		return nil, err
	}
	return net.Listen("unix", path)
}
