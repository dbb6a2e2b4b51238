// Package attach is what the CNI plugin of secondary networks and the node process say to each other:
// one request and one answer, in JSON, on a Unix socket.
package attach

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"time"
)

const (
	// Plugin is the name of the program, and its type in a CNI configuration.
	Plugin = "knarr-networks"
	// AnnotationsCapability has the runtime give a plugin the pod's annotations.
	AnnotationsCapability = "io.kubernetes.cri.pod-annotations"
	// Annotation lists the networks that a pod asks for.
	Annotation = "k8s.v1.cni.cncf.io/networks"

	// Dir holds all the state of secondary networks. Like the pods, it does not outlast a boot.
	Dir = "/run/knarr/secondary"
	// Socket is where the node process listens.
	Socket = Dir + "/socket"

	// AddTimeout is the longest that a pod waits for all its networks. The kubelet waits longer.
	AddTimeout = 100 * time.Second
	// DeleteTimeout is the same for their removal.
	DeleteTimeout = 15 * time.Second
)

// Request asks for the secondary interfaces of a pod's sandbox, or with Delete for their removal.
type Request struct {
	Delete  bool
	Sandbox string
	// NetNS is the path of the sandbox's network namespace.
	NetNS string
	Pod   Pod
	// Networks is the pod's Annotation. It is nil if the runtime passes no annotations.
	Networks *string
	Primary  Primary
}

// Pod names the pod in the API.
type Pod struct {
	Namespace, Name, UID string
	// Static says that the pod comes from a file. The API has at most its mirror, which has another UID.
	Static bool
}

func (p Pod) String() string { return p.Namespace + "/" + p.Name }

// Primary is the pod network, with the result of its plugins.
type Primary struct {
	Name       string          `json:"name"`
	CNIVersion string          `json:"cniVersion"`
	Result     json.RawMessage `json:"prevResult"`
}

// Answer has no Error if the request is done.
type Answer struct{ Error string }

// Ask returns once the node process at socket has done the request.
func Ask(socket string, request Request) error {
	timeout := AddTimeout
	if request.Delete {
		timeout = DeleteTimeout
	}
	conn, err := net.DialTimeout("unix", socket, timeout)
	if err != nil {
		return fmt.Errorf("knarr's node process is not running: %w", err)
	}
	defer conn.Close()
	// The node process gives up first, so that its reason arrives.
	err = errors.Join(conn.SetDeadline(time.Now().Add(timeout+DeleteTimeout)), json.NewEncoder(conn).Encode(request))
	var answer Answer
	if err == nil {
		err = json.NewDecoder(conn).Decode(&answer)
	}
	if err != nil {
		return fmt.Errorf("knarr's node process has not answered: %w", err)
	}
	if answer.Error != "" {
		return errors.New(answer.Error)
	}
	return nil
}
