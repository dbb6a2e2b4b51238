package flannel

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/netip"

	"knarr/internal/base/atomicfile"
	"knarr/pkg/daemons/config"
)

const (
	vxlan     = config.FlannelBackendVXLAN
	hostGW    = config.FlannelBackendHostGW
	wireguard = config.FlannelBackendWireguard
	ipsec     = config.FlannelBackendIPSEC

	// separateTunnels is wireguard's mode with one device for each IP family.
	separateTunnels = "separate"
)

// netConf is flannel's net-conf.json.
type netConf struct {
	EnableIPv4  bool
	EnableIPv6  bool
	Network     netip.Prefix `json:",omitzero"`
	IPv6Network netip.Prefix `json:",omitzero"`
	Backend     backendConf
}

// backendConf has the settings of all four backends; backendKeys says whose each is.
type backendConf struct {
	Type string
	// MTU is the uplink's, before the backend's overhead.
	MTU                         int    `json:",omitempty"`
	VNI                         int    `json:",omitempty"`
	Port                        int    `json:",omitempty"`
	GBP                         bool   `json:",omitempty"`
	Learning                    bool   `json:",omitempty"`
	DirectRouting               bool   `json:",omitempty"`
	ListenPort                  int    `json:",omitempty"`
	ListenPortV6                int    `json:",omitempty"`
	PersistentKeepaliveInterval int    `json:",omitempty"`
	Mode                        string `json:",omitempty"`
	PSK                         string `json:",omitempty"`
	UDPEncap                    bool   `json:",omitempty"`
	ESPProposal                 string `json:",omitempty"`
}

// generatedConf is what the options give for a backend. It holds no secret.
func generatedConf(node *config.Node, backend string) netConf {
	conf := netConf{Backend: backendConf{Type: backend}}
	for _, pods := range node.AgentConfig.ClusterCIDRs {
		if pods.Addr().Is4() {
			conf.EnableIPv4, conf.Network = true, pods
		} else {
			conf.EnableIPv6, conf.IPv6Network = true, pods
		}
	}
	switch b, options := &conf.Backend, node.Flannel; backend {
	case vxlan:
		b.VNI, b.Port, b.DirectRouting = 1, cmp.Or(options.Port, 8472), options.DirectRouting
	case wireguard:
		b.ListenPort, b.ListenPortV6 = cmp.Or(options.Port, 51820), cmp.Or(options.PortV6, 51821)
		// Keep-alives let a node behind NAT be reached.
		b.PersistentKeepaliveInterval, b.Mode = 25, separateTunnels
	}
	return conf
}

func (c netConf) encrypted() bool { return c.Backend.Type == wireguard || c.Backend.Type == ipsec }

// device names the backend's device for a pod range, if it has one.
func (c netConf) device(pods netip.Prefix) string {
	switch v6 := pods.Addr().Is6(); {
	case c.Backend.Type == vxlan && v6:
		return fmt.Sprintf("flannel-v6.%d", c.Backend.VNI)
	case c.Backend.Type == vxlan:
		return fmt.Sprintf("flannel.%d", c.Backend.VNI)
	case c.Backend.Type == wireguard && v6 && c.Backend.Mode == separateTunnels:
		return "flannel-wg-v6"
	case c.Backend.Type == wireguard:
		return "flannel-wg"
	}
	return ""
}

// overhead is how many bytes the backend adds to a packet, and how many flannel
// takes off the MTU that it is given. It overlooks IPv6's longer header in vxlan.
func (c netConf) overhead() (actual, assumed int) {
	switch {
	case c.Backend.Type == vxlan && c.EnableIPv6:
		return 70, 50
	case c.Backend.Type == vxlan:
		return 50, 50
	case c.Backend.Type == wireguard:
		return 80, 80
	case c.Backend.Type == ipsec && c.Backend.UDPEncap:
		return 85, 85
	case c.Backend.Type == ipsec:
		return 77, 77
	}
	return 0, 0
}

// ports lists what other nodes must be able to send to this one.
func (c netConf) ports() string {
	switch b := c.Backend; {
	case b.Type == vxlan:
		return fmt.Sprintf("udp/%d", b.Port)
	case b.Type == ipsec:
		return "udp/500,udp/4500,esp"
	case b.Type != wireguard:
		return "none"
	case !c.EnableIPv4:
		return fmt.Sprintf("udp/%d", b.ListenPortV6)
	case c.EnableIPv6 && b.Mode == separateTunnels:
		return fmt.Sprintf("udp/%d,udp/%d", b.ListenPort, b.ListenPortV6)
	default:
		return fmt.Sprintf("udp/%d", b.ListenPort)
	}
}

func writeJSON[T netConf | confList](path string, value T) error {
	content, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	return atomicfile.Write(path, append(content, '\n'), 0o644)
}
