package install

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"

	"knarr/internal/host"
	"knarr/internal/node/network/flannel"
)

type packageManager struct {
	// refresh may fail, as it does for one broken source.
	refresh, install []string
	strongSwan       []string
}

func packageManagers() []packageManager {
	apt := []string{"apt-get", "-qq", "-o", "DPkg::Lock::Timeout=300"}
	plain := []string{"strongswan"}
	return []packageManager{
		{
			slices.Concat(apt, []string{"update"}),
			slices.Concat(apt, []string{"install", "-y", "--no-install-recommends", "--no-remove"}),
			[]string{"strongswan-charon", "strongswan-swanctl", "libstrongswan-standard-plugins"},
		},
		{nil, []string{"dnf", "-q", "-y", "install"}, plain},
		{nil, []string{"yum", "-q", "-y", "install"}, plain},
		{nil, []string{"zypper", "--non-interactive", "--quiet", "install"}, plain},
		{nil, []string{"apk", "add", "--quiet", "--no-cache"}, plain},
		{nil, []string{"pacman", "-S", "--needed", "--noconfirm"}, plain},
	}
}

func has(program string) bool {
	_, err := exec.LookPath(program)
	return err == nil
}

// installPackages adds what is missing of nft, of iptables where nft cannot carry Services, and of strongSwan for ipsec.
func installPackages(ctx context.Context, out io.Writer, ipsec bool) error {
	managers := slices.DeleteFunc(packageManagers(), func(m packageManager) bool { return !has(m.install[0]) })
	if len(managers) == 0 {
		return nil
	}
	manager, hadCharon := managers[0], flannel.HasCharon()
	var packages []string
	if !has("nft") {
		packages = append(packages, "nftables")
	}
	needsStrongSwan := ipsec && flannel.CheckStrongSwan() != nil
	if needsStrongSwan {
		packages = append(packages, manager.strongSwan...)
	}
	if err := manager.add(ctx, out, packages...); err != nil {
		return err
	}
	if needsStrongSwan && !hadCharon {
		// Debian starts a charon of its own, which would hold the port. Others have no such unit.
		_, _ = runUnattended(ctx, "systemctl", "disable", "--now", "strongswan-starter")
	}
	// Only now is it known how old this system's nft is.
	if _, err := host.ChoosePacketFilter(); err != nil {
		return manager.add(ctx, out, "iptables")
	}
	return nil
}

func (m packageManager) add(ctx context.Context, out io.Writer, packages ...string) error {
	if len(packages) == 0 {
		return nil
	}
	fmt.Fprintf(out, "Installing %s with %s\n", strings.Join(packages, ", "), m.install[0])
	if m.refresh != nil {
		_, _ = runUnattended(ctx, m.refresh...)
	}
	if output, err := runUnattended(ctx, slices.Concat(m.install, packages)...); err != nil {
		return fmt.Errorf("%s failed (%w):\n%s", m.install[0], err, output[max(len(output)-1000, 0):])
	}
	return nil
}

func runUnattended(ctx context.Context, command ...string) ([]byte, error) {
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Env = append(os.Environ(), "DEBIAN_FRONTEND=noninteractive")
	return cmd.CombinedOutput()
}
