package secondary

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	nadv1 "github.com/k8snetworkplumbingwg/network-attachment-definition-client/pkg/apis/k8s.cni.cncf.io/v1"
	nadutils "github.com/k8snetworkplumbingwg/network-attachment-definition-client/pkg/utils"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"knarr/internal/protocol/attach"
)

const (
	maxNetworks  = 16
	maxAddresses = 16
)

// interfaceName passes only names that are safe in the path of a sysctl.
var interfaceName = regexp.MustCompile(`^[[:alnum:]][-\w.]{0,14}$`)

// selection is one entry of a pod's annotation.
type selection struct {
	Network   types.NamespacedName
	Interface string
	IPs       []string
	// MAC is the one that the pod asks for, if any.
	MAC net.HardwareAddr
}

func parseSelections(annotation, namespace string) ([]selection, error) {
	annotation = strings.TrimSpace(annotation)
	if annotation == "" {
		return nil, nil
	}
	if err := checkKeys(annotation); err != nil {
		return nil, err
	}
	entries, err := nadutils.ParseNetworkAnnotation(annotation, namespace)
	if err != nil {
		return nil, errors.New("write [NAMESPACE/]NAME[@INTERFACE],... in lower-case letters, digits and hyphens, " +
			`or a JSON list such as [{"name": "lan", "ips": ["192.168.1.20/24"]}]`)
	}
	if len(entries) > maxNetworks {
		return nil, fmt.Errorf("it lists %d networks, and the limit is %d", len(entries), maxNetworks)
	}
	var all []selection
	for i, entry := range entries {
		one, err := selectionOf(entry, fmt.Sprint("net", i+1))
		if err != nil {
			return nil, fmt.Errorf("entry %d: %w", i+1, err)
		}
		all = append(all, one)
	}
	return all, nil
}

// checkKeys refuses what the library would pass over, and the entry null, on which it would panic.
func checkKeys(annotation string) error {
	if !strings.ContainsAny(annotation, `[{"`) {
		return nil
	}
	var entries []map[string]json.RawMessage
	if err := json.Unmarshal([]byte(annotation), &entries); err != nil {
		return fmt.Errorf("it is not a JSON list of objects: %w", err)
	}
	known := []string{"name", "namespace", "interface", "ips", "mac"}
	for i, entry := range entries {
		for key := range entry {
			if !slices.Contains(known, key) {
				return fmt.Errorf("entry %d: %.40q is not supported: use only %s", i+1, key, strings.Join(known, ", "))
			}
		}
		if entry == nil {
			return fmt.Errorf("entry %d is null", i+1)
		}
	}
	return nil
}

func selectionOf(entry *nadv1.NetworkSelectionElement, defaultInterface string) (selection, error) {
	s := selection{
		Network:   types.NamespacedName{Namespace: entry.Namespace, Name: entry.Name},
		Interface: cmp.Or(entry.InterfaceRequest, defaultInterface), IPs: entry.IPRequest,
	}
	switch {
	case len(validation.IsDNS1123Subdomain(entry.Name))+len(validation.IsDNS1123Label(entry.Namespace)) > 0:
		return s, fmt.Errorf("%.80q is not the name of a NetworkAttachmentDefinition", s.Network)
	case !interfaceName.MatchString(s.Interface):
		return s, fmt.Errorf("the interface %.40q must be at most 15 letters, digits, dots and hyphens", s.Interface)
	case len(s.IPs) > maxAddresses:
		return s, fmt.Errorf("it lists %d addresses, and the limit is %d", len(s.IPs), maxAddresses)
	}
	for _, text := range s.IPs {
		if _, err := netip.ParsePrefix(text); err != nil && net.ParseIP(text) == nil {
			return s, fmt.Errorf("%.60q is not an address such as 192.168.1.20/24", text)
		}
	}
	if entry.MacRequest == "" {
		return s, nil
	}
	s.MAC, _ = net.ParseMAC(entry.MacRequest)
	if len(s.MAC) != 6 || s.MAC[0]&groupBit != 0 || [6]byte(s.MAC) == [6]byte{} {
		return s, fmt.Errorf("the mac %.40q is not a unicast address such as 02:00:00:00:00:01", entry.MacRequest)
	}
	return s, nil
}

// These are in the first byte of a hardware address.
const (
	groupBit = 1
	localBit = 2
)

// macFor is the same for all of a pod's life, so that a restart of the pod or its host takes no further DHCP lease.
func (s selection) macFor(pod attach.Pod) net.HardwareAddr {
	if s.MAC != nil {
		return s.MAC
	}
	sum := sha256.Sum256([]byte(pod.UID + "/" + s.Interface))
	sum[0] = sum[0]&^groupBit | localBit
	return sum[:6]
}
