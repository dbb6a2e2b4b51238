package secondary

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"reflect"
	"slices"
	"strings"

	cnitypes "github.com/containernetworking/cni/pkg/types"
	"github.com/containernetworking/plugins/plugins/ipam/host-local/backend/allocator"

	"knarr/internal/base/textfile"
)

const (
	maxConfigSize = 64 << 10
	maxVLAN       = 4094
)

const (
	macvlan = "macvlan"
	bridge  = "bridge"

	static    = "static"
	hostLocal = "host-local"
	byDHCP    = "dhcp"
)

// definition is all that a NetworkAttachmentDefinition may say. The plugins run as root, so they are given
// these fields written anew, and never the definition's own text. None of the fields is a path.
type definition struct {
	deviceConf
	IPAM ipamConf `json:"ipam,omitzero"`
	// Capabilities that are false keep pods from choosing their own addresses.
	Capabilities struct{ IPs, MAC *bool } `json:"capabilities,omitzero"`
}

type deviceConf struct {
	Type string `json:"type"`
	MTU  int    `json:"mtu,omitempty"`
	macvlanConf
	bridgeConf
}

type macvlanConf struct {
	Master     string `json:"master,omitempty"`
	Mode       string `json:"mode,omitempty"`
	BCQueueLen uint32 `json:"bcqueuelen,omitempty"`
}

type bridgeConf struct {
	Bridge              string `json:"bridge,omitempty"`
	VLAN                int    `json:"vlan,omitempty"`
	PreserveDefaultVLAN bool   `json:"preserveDefaultVlan,omitempty"`
	HairpinMode         bool   `json:"hairpinMode,omitempty"`
	PromiscMode         bool   `json:"promiscMode,omitempty"`
	PortIsolation       bool   `json:"portIsolation,omitempty"`
}

type ipamConf struct {
	Type   string            `json:"type,omitempty"`
	Routes []*cnitypes.Route `json:"routes,omitempty"`
	staticConf
	hostLocalConf
}

type staticConf struct {
	Addresses []struct {
		Address string `json:"address"`
		Gateway net.IP `json:"gateway,omitempty"`
	} `json:"addresses,omitempty"`
	DNS cnitypes.DNS `json:"dns,omitzero"`
}

type hostLocalConf struct {
	addressRange
	Ranges [][]addressRange `json:"ranges,omitempty"`
}

type addressRange struct {
	Subnet     string `json:"subnet,omitempty"`
	RangeStart net.IP `json:"rangeStart,omitempty"`
	RangeEnd   net.IP `json:"rangeEnd,omitempty"`
	Gateway    net.IP `json:"gateway,omitempty"`
}

// writtenPlugin is a plugin's configuration as people write it for Multus.
type writtenPlugin struct {
	// Plugins need these two, and knarr sets its own.
	CNIVersion, Name string
	definition
	// These would change the node's addresses or packet filter, and may only be false.
	IsGateway, IsDefaultGateway, ForceAddress, IPMasq, MACSpoofChk bool
}

// parseDefinition reads spec.config, which is one plugin or a list.
func parseDefinition(config string) (definition, error) {
	if len(config) > maxConfigSize {
		return definition{}, fmt.Errorf("it has %d bytes, and the limit is %d", len(config), maxConfigSize)
	}
	text, err := textfile.Decode([]byte(config))
	if err != nil {
		return definition{}, err
	}
	isList, err := checkTypes(text)
	if err != nil {
		return definition{}, err
	}
	var list struct {
		CNIVersion, Name string
		Plugins          []writtenPlugin
	}
	if isList {
		err = decodeStrictly(text, &list)
	} else {
		list.Plugins = make([]writtenPlugin, 1)
		err = decodeStrictly(text, &list.Plugins[0])
	}
	if err != nil {
		return definition{}, err
	}
	// Multus's manual adds tuning to let pods choose their hardware address, which the first plugin can set itself.
	first := list.Plugins[0]
	for _, tuning := range list.Plugins[1:] {
		if tuning.Capabilities.MAC != nil {
			first.Capabilities.MAC = tuning.Capabilities.MAC
		}
		tuning.CNIVersion, tuning.Name, tuning.Type, tuning.Capabilities.MAC = "", "", "", nil
		if !isZero(tuning) {
			return definition{}, errors.New("tuning can only have the capability mac: remove its other settings")
		}
	}
	return first.definition, first.check()
}

// checkTypes comes first, since a plugin that is not supported has fields that are not known either.
func checkTypes(text []byte) (isList bool, err error) {
	type types struct {
		Type string
		IPAM struct{ Type string }
	}
	var outline struct {
		types
		Plugins []types
	}
	if len(bytes.TrimSpace(text)) == 0 {
		return false, errors.New("it is empty: give a macvlan or a bridge configuration")
	}
	if err := json.Unmarshal(text, &outline); err != nil {
		return false, withLine(text, err)
	}
	isList = len(outline.Plugins) > 0
	if !isList {
		outline.Plugins = []types{outline.types}
	}
	for i, plugin := range outline.Plugins {
		switch {
		case i == 0 && plugin.Type != macvlan && plugin.Type != bridge:
			return isList, fmt.Errorf("the type %.40q is not supported: use macvlan or bridge", plugin.Type)
		case i > 0 && plugin.Type != "tuning":
			return isList, fmt.Errorf("the further plugin %.40q is not supported: remove it", plugin.Type)
		case !slices.Contains([]string{"", static, hostLocal, byDHCP}, plugin.IPAM.Type):
			return isList, fmt.Errorf("the ipam type %.40q is not supported: use static, host-local or dhcp",
				plugin.IPAM.Type)
		}
	}
	return isList, nil
}

func decodeStrictly[T any](text []byte, into *T) error {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(into); err != nil {
		return fmt.Errorf("%w: correct or remove it", withLine(text, err))
	}
	return nil
}

func withLine(text []byte, err error) error {
	line := func(offset int64) int { return 1 + bytes.Count(text[:min(int(offset), len(text))], []byte("\n")) }
	if syntax, is := errors.AsType[*json.SyntaxError](err); is {
		return fmt.Errorf("line %d is not JSON: %w", line(max(syntax.Offset-1, 0)), err)
	}
	if wrong, is := errors.AsType[*json.UnmarshalTypeError](err); is {
		field := wrong.Field[strings.LastIndex(wrong.Field, ".")+1:]
		return fmt.Errorf("line %d: %q cannot be a JSON %s", line(wrong.Offset), field, wrong.Value)
	}
	return err
}

func isZero[T any](value T) bool { return reflect.ValueOf(value).IsZero() }

func (p writtenPlugin) check() error {
	device, ipam := p.hostDevice(), p.IPAM
	switch {
	case p.IsGateway || p.IsDefaultGateway || p.ForceAddress || p.IPMasq || p.MACSpoofChk:
		return errors.New("isGateway, isDefaultGateway, forceAddress, ipMasq and macspoofchk are not supported, " +
			"since they change the node's own addresses and rules: remove them")
	case p.Type == macvlan && !isZero(p.bridgeConf):
		return errors.New("it has settings of a bridge: remove them; for a VLAN, make that VLAN's interface the master")
	case p.Type == bridge && !isZero(p.macvlanConf):
		return errors.New("master, mode and bcqueuelen are for macvlan: remove them")
	case p.Type == bridge && device == "":
		return errors.New("it names no bridge: set bridge")
	case !slices.Contains([]string{"", "bridge", "private", "vepa"}, p.Mode):
		// With passthru, the pod would take the interface from the node.
		return fmt.Errorf("the mode %.40q is not supported: use bridge, private or vepa", p.Mode)
	case p.VLAN < 0 || p.VLAN > maxVLAN:
		return fmt.Errorf("vlan must be between 1 and %d", maxVLAN)
	case device != "" && !interfaceName.MatchString(device):
		return fmt.Errorf("%.40q is not the name of an interface", device)
	case isPodNetwork(device):
		return podNetworkError(device)
	case ipam.Type == "" && !isZero(ipam):
		return errors.New("ipam has no type: use static, host-local or dhcp")
	case ipam.Type != static && !isZero(ipam.staticConf):
		return errors.New("addresses and dns are for the ipam type static: remove them")
	case ipam.Type != hostLocal && !isZero(ipam.hostLocalConf):
		return errors.New("subnet, rangeStart, rangeEnd, gateway and ranges are for the ipam type host-local: remove them")
	case slices.ContainsFunc(ipam.Routes, func(route *cnitypes.Route) bool { return route == nil || route.Dst.IP == nil }):
		return errors.New("a route has no dst")
	case ipam.Type == hostLocal:
		return ipam.checkRanges()
	}
	return nil
}

// checkRanges refuses what host-local would. The plugin would refuse it at the pod's removal too.
func (c ipamConf) checkRanges() error {
	conf := pluginConf{CNIVersion: cniVersion}
	conf.IPAM.ipamConf = c
	text, err := json.Marshal(conf)
	if err == nil {
		_, _, err = allocator.LoadIPAMConfig(text, "")
	}
	if err != nil {
		return fmt.Errorf("ipam: %w", err)
	}
	return nil
}

// hostDevice is empty for a macvlan on the interface of the default route.
func (c deviceConf) hostDevice() string { return c.Master + c.Bridge }

// admit checks what a pod asks of the network.
func (d definition) admit(s selection) error {
	denies := func(capability *bool) bool { return capability != nil && !*capability }
	switch {
	case len(s.IPs) > 0 && d.IPAM.Type != static && d.IPAM.Type != hostLocal:
		return errors.New("the pod asks for ips, which needs the ipam type static or host-local")
	case len(s.IPs) > 0 && denies(d.Capabilities.IPs):
		return errors.New("the pod asks for ips, and the definition sets that capability to false")
	case s.MAC != nil && denies(d.Capabilities.MAC):
		return errors.New("the pod asks for a mac, and the definition sets that capability to false")
	case d.IPAM.Type == static && len(s.IPs)+len(d.IPAM.Addresses) == 0:
		return errors.New("the network's addresses are static: give ips in the pod's annotation")
	}
	return nil
}
