package enroll

import (
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"regexp"
	"strings"

	"knarr/internal/base/atomicfile"
	"knarr/internal/base/textfile"
	"knarr/pkg/daemons/config"
)

// NodeID returns this host's suffix for --with-node-id.
func NodeID(node *config.Node) (string, error) {
	return hostSecret(node, "id", func() string {
		id := make([]byte, 4)
		rand.Read(id)
		return hex.EncodeToString(id)
	})
}

// hostSecret reads a value that identifies this host, making it up at first.
// It lives outside the data directory, so that it outlasts a reinstall.
func hostSecret(node *config.Node, name string, generate func() string) (string, error) {
	path := filepath.Join(node.AgentConfig.NodeConfigPath, name)
	content, err := textfile.Read(path, 1024)
	if errors.Is(err, fs.ErrNotExist) {
		value := generate()
		return value, atomicfile.Write(path, []byte(value+"\n"), 0o600)
	}
	value := strings.TrimSpace(string(content))
	if err == nil && !regexp.MustCompile(`^[[:graph:]]+$`).MatchString(value) {
		err = fmt.Errorf("%s is damaged: restore it, or remove it and delete this host's Node", path)
	}
	return value, err
}
