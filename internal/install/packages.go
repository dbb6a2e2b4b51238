package install

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"

	"knarr/internal/node/flannel"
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
			slices.Concat(apt, []string{"update"}), slices.Concat(apt, []string{"install", "-y", "--no-install-recommends", "--no-remove"}),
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

// installPackages adds nft, and strongSwan for ipsec, where they are missing.
func installPackages(ctx context.Context, out io.Writer, ipsec bool) error {
	needsNFT, needsStrongSwan := !has("nft"), ipsec && flannel.CheckStrongSwan() != nil
	managers := slices.DeleteFunc(packageManagers(), func(m packageManager) bool { return !has(m.install[0]) })
	if !needsNFT && !needsStrongSwan || len(managers) == 0 {
		return nil
	}
	var packages []string
	if needsNFT {
		packages = append(packages, "nftables")
	}
	if needsStrongSwan {
		packages = append(packages, managers[0].strongSwan...)
	}
	run := func(command ...string) ([]byte, error) {
		cmd := exec.CommandContext(ctx, command[0], command[1:]...)
		cmd.Env = append(os.Environ(), "DEBIAN_FRONTEND=noninteractive")
		return cmd.CombinedOutput()
	}
	fmt.Fprintf(out, "Installing %s with %s\n", strings.Join(packages, ", "), managers[0].install[0])
	hadCharon := flannel.HasCharon()
	if managers[0].refresh != nil {
		_, _ = run(managers[0].refresh...)
	}
	if output, err := run(append(managers[0].install, packages...)...); err != nil {
		return fmt.Errorf("%s failed (%w):\n%s", managers[0].install[0], err, output[max(len(output)-1000, 0):])
	}
	if needsStrongSwan && !hadCharon {
		// Debian starts a charon of its own, which would hold the port. Others have no such unit.
		_, _ = run("systemctl", "disable", "--now", "strongswan-starter")
	}
	return nil
}
