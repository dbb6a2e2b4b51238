package secondary

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"path/filepath"
	"slices"
	"sync"

	"github.com/containernetworking/cni/pkg/invoke"

	"knarr/internal/base/atomicfile"
	"knarr/internal/protocol/attach"
	"knarr/pkg/daemons/config"
)

const cniVersion = "1.0.0"

// machine makes and removes interfaces on this host.
type machine struct {
	// dir holds the records, and host-local's addresses.
	dir string
	// programs holds the bundled plugins. Those that users have installed are elsewhere.
	programs string
	// clusterRanges are those of pods and Services.
	clusterRanges []netip.Prefix
	// bridges keeps a bridge from being removed while a pod is joining it.
	bridges sync.Mutex
}

func machineOf(node *config.Node) *machine {
	return &machine{
		dir: attach.Dir, programs: filepath.Join(node.DataDir, "data", "current", "bin"),
		clusterRanges: slices.Concat(node.AgentConfig.ClusterCIDRs, node.AgentConfig.ServiceCIDRs),
	}
}

// pluginConf is a plugin's input. Devices and addresses are made in separate runs,
// so that an address can be checked on the network before the interface has it.
type pluginConf struct {
	CNIVersion string `json:"cniVersion"`
	Name       string `json:"name"`
	deviceConf
	IPAM struct {
		ipamConf
		DataDir string `json:"dataDir,omitempty"`
	} `json:"ipam,omitzero"`
	RuntimeConfig struct {
		MAC string   `json:"mac,omitempty"`
		IPs []string `json:"ips,omitempty"`
	} `json:"runtimeConfig"`
}

func (m *machine) run(ctx context.Context, command string, s sandbox, l link, conf pluginConf) ([]byte, error) {
	conf.CNIVersion, conf.Name = cniVersion, l.Selection.Network.Name
	input, err := json.Marshal(conf)
	if err != nil {
		return nil, err
	}
	arguments := invoke.Args{Command: command, ContainerID: s.ID, IfName: l.Selection.Interface, Path: m.programs}
	if s.Net.exists() {
		arguments.NetNS = s.Net.Path
	}
	output, err := new(invoke.RawExec).ExecPlugin(ctx, filepath.Join(m.programs, conf.Type), input, arguments.AsEnv())
	if err != nil {
		return nil, fmt.Errorf("%s: %w", conf.Type, err)
	}
	return output, nil
}

func (m *machine) runDevice(ctx context.Context, command string, s sandbox, l link) error {
	conf := pluginConf{deviceConf: l.Definition.deviceConf}
	conf.RuntimeConfig.MAC = l.MAC.String()
	_, err := m.run(ctx, command, s, l, conf)
	return err
}

func (m *machine) runIPAM(ctx context.Context, command string, s sandbox, l link) ([]byte, error) {
	conf := pluginConf{deviceConf: deviceConf{Type: l.Definition.IPAM.Type}}
	conf.IPAM.ipamConf, conf.RuntimeConfig.IPs = l.Definition.IPAM, l.Selection.IPs
	conf.IPAM.DataDir = filepath.Join(m.dir, "addresses", l.Selection.Network.Namespace)
	return m.run(ctx, command, s, l, conf)
}

// interfaceOf returns the pod's end of a link.
func (s sandbox) interfaceOf(l link) (device *net.Interface, err error) {
	err = s.Net.do(func() (err error) {
		device, err = net.InterfaceByName(l.Selection.Interface)
		return err
	})
	return device, err
}

// undo removes a sandbox's interfaces and frees their addresses. The record stays until all of that has worked.
func (m *machine) undo(ctx context.Context, r record) error {
	var errs []error
	for _, l := range slices.Backward(r.Links) {
		if l.Lease != nil {
			// A lease that cannot be given back runs out.
			_ = r.dhcpClient(l).Release(*l.Lease)
		}
		err := m.runDevice(ctx, "DEL", r.sandbox, l)
		if err == nil && l.Definition.IPAM.Type == hostLocal {
			_, err = m.runIPAM(ctx, "DEL", r.sandbox, l)
		}
		errs = append(errs, err)
	}
	if err := errors.Join(append(errs, m.removeIdleBridges())...); err != nil {
		return fmt.Errorf("remove the secondary interfaces of pod %s: %w", r.Pod, err)
	}
	return atomicfile.Remove(m.recordPath(r.ID))
}
