package credentials

import (
	"fmt"
	"net/netip"
	"os"
	"os/user"
	"path/filepath"
	"strconv"

	"knarr/internal/atomicfile"
	"knarr/internal/pki"
	"knarr/pkg/daemons/config"
)

// LocalURL is where programs on this host reach the API.
func LocalURL(control *config.Control) string {
	host := netip.AddrFrom4([4]byte{127, 0, 0, 1})
	if control.BindAddress.IsValid() && !control.BindAddress.IsUnspecified() {
		host = control.BindAddress
	}
	return "https://" + netip.AddrPortFrom(host, uint16(control.HTTPSPort)).String()
}

func kubeconfig(control *config.Control, client Leaf) pki.Kubeconfig {
	return pki.Kubeconfig{Server: LocalURL(control), CAFile: control.Runtime.ServerCA, Client: client.Files(control)}
}

func writeAdminKubeconfig(control *config.Control) error {
	path, err := filepath.Abs(control.KubeConfigOutput)
	if err != nil {
		return err
	}
	if err := kubeconfig(control, clientAdmin).WritePortable(path, control.KubeConfigMode); err != nil {
		return err
	}
	if control.KubeConfigGroup != "" {
		if err := setGroup(path, control.KubeConfigGroup); err != nil {
			return fmt.Errorf("write-kubeconfig-group: %w", err)
		}
	}
	if sameFile(path, config.DefaultKubeConfig) {
		return nil
	}
	// `knarr kubectl` looks at the default path.
	return atomicfile.Symlink(path, config.DefaultKubeConfig)
}

func setGroup(path, nameOrID string) error {
	id := nameOrID
	if group, err := user.LookupGroup(nameOrID); err == nil {
		id = group.Gid
	}
	gid, err := strconv.Atoi(id)
	if err != nil {
		return fmt.Errorf("there is no group %q in /etc/group: create it, or give its number", nameOrID)
	}
	return os.Chown(path, -1, gid)
}

func sameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}
