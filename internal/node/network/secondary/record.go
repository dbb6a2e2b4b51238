package secondary

import (
	"net"
	"path/filepath"

	nadv1 "github.com/k8snetworkplumbingwg/network-attachment-definition-client/pkg/apis/k8s.cni.cncf.io/v1"

	"knarr/internal/base/atomicfile"
	"knarr/internal/node/network/dhcp"
	"knarr/internal/protocol/attach"
)

// record holds all that is needed to keep up and to remove a sandbox's interfaces, with no API.
type record struct {
	sandbox
	Primary nadv1.NetworkStatus
	Links   []link
}

// sandbox is one run of a pod.
type sandbox struct {
	ID  string
	Pod attach.Pod
	Net namespace
}

// link is one secondary interface. It is recorded before it is made.
type link struct {
	Selection  selection
	Definition definition
	MAC        net.HardwareAddr
	// Lease is nil while the interface has none.
	Lease  *dhcp.Lease
	Status nadv1.NetworkStatus
}

func (r record) statuses() []nadv1.NetworkStatus {
	all := []nadv1.NetworkStatus{r.Primary}
	for _, l := range r.Links {
		all = append(all, l.Status)
	}
	return all
}

func (m *machine) recordPath(sandboxID string) string {
	return filepath.Join(m.dir, "pods", filepath.Base(sandboxID)+".json")
}

func (m *machine) records() (all []record) {
	paths, _ := filepath.Glob(m.recordPath("*"))
	for _, path := range paths {
		if r, found := atomicfile.ReadJSON[record](path); found {
			all = append(all, r)
		}
	}
	return all
}
