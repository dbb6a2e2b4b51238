package flannel

import (
	"encoding/json"
	"net/netip"

	"knarr/internal/atomicfile"
	"knarr/pkg/daemons/config"
)

// netConf is flannel's net-conf.json.
type netConf struct {
	EnableIPv4  bool
	EnableIPv6  bool
	Network     netip.Prefix `json:",omitzero"`
	IPv6Network netip.Prefix `json:",omitzero"`
	Backend     backendConf
}

type backendConf struct{ Type string }

func writeNetConf(node *config.Node) error {
	conf := netConf{Backend: backendConf{Type: node.FlannelBackend}}
	for _, pods := range node.AgentConfig.ClusterCIDRs {
		if pods.Addr().Is4() {
			conf.EnableIPv4, conf.Network = true, pods
		} else {
			conf.EnableIPv6, conf.IPv6Network = true, pods
		}
	}
	return writeJSON(node.FlannelConf, conf)
}

func writeJSON[T netConf | confList](path string, value T) error {
	content, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	return atomicfile.Write(path, append(content, '\n'), 0o644)
}
