package tunnel

import (
	"context"
	"fmt"
	"net"
	"os"
	"strings"

	"knarr/internal/host/datadir"
)

// Services are those, by name, that a node's end of the tunnel answers itself. They need no listener.
type Services map[string]func(context.Context, net.Conn)

func serviceSocket(name string) string { return "node-" + name + ".sock" }

// ListenService offers a service of this node to its servers.
func ListenService(name string) (net.Listener, error) {
	return datadir.ListenPrivate(serviceSocket(name))
}

// RemoveService deletes the socket that an earlier run has left of a service.
func RemoveService(name string) error {
	return os.RemoveAll(datadir.PrivateSocket(serviceSocket(name)))
}

// DialService connects to a service of this host's node.
func DialService(name string) (net.Conn, error) {
	if strings.Contains(name, "/") {
		return nil, fmt.Errorf("%q is not the name of a service", name)
	}
	return net.DialTimeout("unix", datadir.PrivateSocket(serviceSocket(name)), DialTimeout)
}
