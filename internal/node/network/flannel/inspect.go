package flannel

import (
	"github.com/vishvananda/netlink"

	"knarr/internal/base/atomicfile"
	"knarr/pkg/daemons/config"
)

// confOf passes over a --flannel-conf that cannot be read, which Check reports.
func confOf(node *config.Node) netConf {
	if node.FlannelConfOverride && !node.NoFlannel {
		if conf, _, err := readNetConf(node); err == nil {
			return conf
		}
	}
	return generatedConf(node, node.FlannelBackend)
}

// Ports lists what other nodes must be able to send, as in "udp/500,udp/4500,esp".
func Ports(node *config.Node) string { return confOf(node).ports() }

// CheckKernel names a module that the node's backend lacks.
func CheckKernel(node *config.Node) error { return (&plan{conf: confOf(node)}).checkKernel() }

// HasCharon reports whether strongSwan's daemon is installed.
func HasCharon() bool {
	_, err := findCharon()
	return err == nil
}

// CheckStrongSwan names what the ipsec backend lacks of it.
func CheckStrongSwan() error {
	if _, err := findCharon(); err != nil {
		return err
	}
	return checkCharonPlugins()
}

// IsSetUp reports whether knarr has set up a pod network since the boot.
func IsSetUp() bool { return atomicfile.Resolves(backendFile) }

// Devices names those of the pod network that exist.
func Devices() []string {
	links, _ := netlink.LinkList()
	var names []string
	for _, link := range links {
		if name := link.Attrs().Name; isPodNetworkDevice(name) {
			names = append(names, name)
		}
	}
	return names
}
