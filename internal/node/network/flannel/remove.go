package flannel

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"os"
	"path/filepath"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"knarr/internal/base/atomicfile"
	"knarr/internal/base/retry"
	"knarr/internal/host/datadir"
	"knarr/internal/node/network/firewall"
	"knarr/pkg/daemons/config"
)

const (
	// backendFile names the backend that knarr has set up since the boot. Without
	// it, a cni0 or flannel.1 belongs to a network that the user installed.
	backendFile = datadir.RunDir + "/pod-network"
	// subnetFile is where programs written for flannel read the node's subnets.
	subnetFile = "/run/flannel/subnet.env"
)

// removeOtherBackends removes what another backend has left, except its routes to
// other nodes, which each sync prunes.
func (p *plan) removeOtherBackends() error {
	errs := []error{removeDevices(p.devices()...)}
	if !p.is(wireguard) {
		errs = append(errs, atomicfile.Remove(wireguardKeyFile(p.node)))
	}
	if !p.is(ipsec) {
		errs = append(errs, removeEarlierIPSec(p.node))
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}
	return atomicfile.Write(backendFile, []byte(p.conf.Backend.Type), 0o644)
}

// removeUnencryptedPaths removes an unencrypted backend's routes and devices. Unlike a sync, it
// does not wait for the API.
func (p *plan) removeUnencryptedPaths() error {
	if err := addRoutes(p.unreachableRoutes()); err != nil || !p.conf.encrypted() {
		return err
	}
	_, err := pruneRoutes(p.node, p.rangeRoutes(uplink{device: new(net.Interface)}, p.ranges, 0), noPeer)
	return errors.Join(err, removeDevices(p.devices()...))
}

func removeEarlierIPSec(node *config.Node) error {
	if earlier, _ := os.ReadFile(backendFile); string(earlier) == ipsec {
		stopOwnCharon()
		if err := removeIPSec(node.AgentConfig.ClusterCIDR); err != nil {
			return err
		}
	}
	if conf, _ := os.ReadFile(charonConfFile(node)); string(conf) != charonConf {
		return nil
	}
	return atomicfile.Remove(charonConfFile(node))
}

// Remove calls TakeDown, and also deletes the keys and the generated files.
func Remove(ctx context.Context, node *config.Node) error {
	generated := filepath.Join(node.AgentDir(), "etc")
	err := errors.Join(removeEarlierIPSec(node), atomicfile.Remove(wireguardKeyFile(node)),
		atomicfile.Remove(filepath.Join(generated, "cni", "net.d", ConfListName)))
	if !node.FlannelConfOverride {
		err = errors.Join(err, atomicfile.Remove(node.FlannelConf))
	}
	return errors.Join(err, TakeDown(ctx, node))
}

// TakeDown removes the pod network that knarr has set up since the boot, if any.
func TakeDown(ctx context.Context, node *config.Node) error {
	if !IsSetUp() {
		return nil
	}
	_, err := pruneRoutes(node, nil, noPeer)
	err = errors.Join(err, removeEarlierIPSec(node), removeDevices(), removeBridge(), firewall.Remove(ctx),
		atomicfile.Remove(subnetFile), atomicfile.Remove(portsFile))
	if err != nil {
		return err
	}
	return atomicfile.Remove(backendFile)
}

// Withdraw removes from the Node what knarr has announced of its pod network.
func Withdraw(ctx context.Context, log *slog.Logger, client kubernetes.Interface, nodeName string) error {
	return retry.Until(ctx, log, "the old pod network to be withdrawn", func() error {
		own, err := client.CoreV1().Nodes().Get(ctx, nodeName, metav1.GetOptions{})
		// A flannel that the user installed has the same annotations, but for this one.
		if err != nil || own.Annotations[portsAnnotation] == "" {
			return err
		}
		return annotate(ctx, client, own, nil)
	})
}
