// Package localpods says which pod has each address on this node.
//
// The runtime's CNI library records each pod's network from before its first container starts until the address is
// free. A pod's status is no substitute: it gets the address only after postStart hooks have run, and keeps it after
// another pod has taken it.
package localpods

import (
	"maps"
	"net/netip"
	"slices"

	"k8s.io/apimachinery/pkg/types"
)

// Dirs hold the records. The second is cri-dockerd's.
func Dirs() []string { return []string{"/var/lib/cni/results", "/var/lib/cni/cache/results"} }

// Pod is a pod as the runtime knows it. It includes the name because the UID of a mirror pod is its author's choice.
type Pod struct {
	types.NamespacedName
	// UID is empty in the records of cri-dockerd.
	UID types.UID
}

// ByAddress has the pod at each address.
type ByAddress map[netip.Addr]Pod

// Addresses are sorted.
func (a ByAddress) Addresses() []netip.Addr {
	return slices.SortedFunc(maps.Keys(a), netip.Addr.Compare)
}

// List returns this node's pods.
func List() (ByAddress, error) {
	attached, _, err := Read(Dirs())
	return attached, err
}

// Read returns the pods that have a record in these directories, and their ports on the pod bridge.
func Read(dirs []string) (ByAddress, []Port, error) {
	var records []cniRecord
	for _, dir := range dirs {
		found, err := readRecords(dir)
		if err != nil {
			return nil, nil, err
		}
		records = append(records, found...)
	}
	attached := ByAddress{}
	var ports []Port
	for _, record := range records {
		pod := record.pod()
		if pod.Name == "" || !record.isLive() {
			continue
		}
		if port, found := record.port(); found {
			ports = append(ports, port)
		}
		for _, ip := range record.Result.IPs {
			if address := ip.Address.Addr(); address.IsValid() && !address.IsLoopback() {
				attached[address] = pod
			}
		}
	}
	return attached, ports, nil
}
