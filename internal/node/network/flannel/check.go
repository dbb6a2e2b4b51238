package flannel

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"runtime"
	"slices"
	"time"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"

	"knarr/internal/base/retry"
	"knarr/internal/host"
	"knarr/pkg/daemons/config"
)

// Check says why this host cannot carry the node's pod network, if it cannot. It
// changes nothing of the network.
func Check(ctx context.Context, log *slog.Logger, node *config.Node, filter host.PacketFilter) error {
	if node.NoFlannel {
		if node.FlannelConfOverride || node.FlannelCNIConf != "" ||
			node.FlannelMTU != 0 || node.FlannelNoChecksumOffload {
			log.Warn("--flannel-conf, --flannel-cni-conf, --flannel-mtu and --flannel-no-checksum-offload " +
				"have no effect: the cluster's backend is none")
		}
		return nil
	}
	p, err := planForCheck(*node, filter)
	if err != nil {
		return err
	}
	for _, warning := range p.warnings {
		log.Warn(warning)
	}
	if _, err := p.findUplink(); err != nil {
		return err
	}
	err = errors.Join(p.checkDevicesAreOurs(), p.checkKernel())
	if p.is(ipsec) {
		err = errors.Join(err, p.checkStrongSwan(ctx, log))
	}
	if earlier, _ := os.ReadFile(backendFile); err != nil && len(earlier) > 0 && !p.is(string(earlier)) {
		return fmt.Errorf("%w. Until then, running pods stay on %s", err, earlier)
	}
	return err
}

// CheckSettings is the part of Check that needs nothing of the host but the user's files.
func CheckSettings(node config.Node) error {
	if node.NoFlannel {
		return nil
	}
	_, err := planForCheck(node, host.NFTables)
	return err
}

// planForCheck does without the cluster's ipsec key, which a server makes only after the checks.
func planForCheck(node config.Node, filter host.PacketFilter) (*plan, error) {
	if node.FlannelBackend == ipsec {
		node.AgentConfig.IPSECPSK = cmp.Or(node.AgentConfig.IPSECPSK, "pending")
	}
	return newPlan(&node, filter)
}

// checkDevicesAreOurs protects another network that uses the same device names.
func (p *plan) checkDevicesAreOurs() error {
	if IsSetUp() {
		return nil
	}
	links, err := netlink.LinkList()
	for _, link := range links {
		name := link.Attrs().Name
		if !isPodNetworkDevice(name) {
			continue
		}
		for _, addr := range addressesOf(link) {
			inCluster := slices.ContainsFunc(p.ranges, func(pods netip.Prefix) bool { return pods.Contains(addr.Addr()) })
			if addr.Addr().IsGlobalUnicast() && !inCluster {
				return fmt.Errorf("%s has the address %s, so it belongs to another container network: "+
					"stop that one, and run ip link delete %[1]s", name, addr)
			}
		}
	}
	return err
}

func (p *plan) checkStrongSwan(ctx context.Context, log *slog.Logger) error {
	if p.filter != host.NFTables {
		return errors.New("the ipsec backend needs nft to keep plain text in: install the nftables package")
	}
	if err := CheckStrongSwan(); err != nil {
		return err
	}
	if charonIsConfined() {
		log.Info("AppArmor confines charon, so it reads the host's strongswan.conf and not the one in --strongswan-dir")
	}
	stopOwnCharon()
	deadline := time.Now().Add(15 * time.Second)
	err := checkIKEPortIsFree()
	for err != nil && time.Now().Before(deadline) && retry.Pause(ctx, 50*time.Millisecond) {
		err = checkIKEPortIsFree()
	}
	return err
}

// checkKernel tries each feature, since a module may be built in or not yet loaded.
func (p *plan) checkKernel() error {
	// Should the way back fail, the thread stays locked to this goroutine.
	runtime.LockOSThread()
	own, err := netns.Get()
	if err != nil {
		return err
	}
	defer own.Close()
	scratch, err := netns.New()
	if err != nil {
		return fmt.Errorf("pods need network namespaces: %w", err)
	}
	missing := p.tryKernel()
	if err := errors.Join(netns.Set(own), scratch.Close()); err != nil {
		return err
	}
	runtime.UnlockOSThread()
	return missing
}

func (p *plan) tryKernel() error {
	attrs := func(name string) netlink.LinkAttrs { return netlink.LinkAttrs{Name: name, TxQLen: -1} }
	module, err := "bridge", netlink.LinkAdd(&netlink.Bridge{LinkAttrs: attrs("bridge")})
	switch {
	case err != nil:
		return fmt.Errorf("pods need the kernel module bridge, which is missing (%w): "+
			"install your kernel's extra modules", err)
	case netlink.LinkAdd(&netlink.Veth{LinkAttrs: attrs("veth"), PeerName: "peer"}) != nil:
		return errors.New("pods need the kernel module veth, which is missing: install your kernel's extra modules")
	case p.is(vxlan):
		module, err = "vxlan", netlink.LinkAdd(&netlink.Vxlan{LinkAttrs: attrs("tunnel"), VxlanId: 1})
	case p.is(wireguard):
		module, err = "wireguard", netlink.LinkAdd(&netlink.Wireguard{LinkAttrs: attrs("tunnel")})
	case p.is(ipsec):
		module, err = "esp4, with xfrm_user and gcm", netlink.XfrmStateAdd(&netlink.XfrmState{
			Src: net.IPv4(192, 0, 2, 1), Dst: net.IPv4(192, 0, 2, 2), Spi: 256,
			Proto: netlink.XFRM_PROTO_ESP, Mode: netlink.XFRM_MODE_TUNNEL,
			Aead: &netlink.XfrmStateAlgo{Name: "rfc4106(gcm(aes))", Key: make([]byte, 20), ICVLen: 128},
		})
	}
	if err != nil {
		return fmt.Errorf("the %s backend needs the kernel module %s, which is missing (%w): "+
			"install your kernel's extra modules, or give the servers another --flannel-backend",
			p.conf.Backend.Type, module, err)
	}
	return nil
}
