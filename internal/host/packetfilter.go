package host

import (
	"errors"
	"fmt"
	"os/exec"
	"regexp"

	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/util/version"
)

// These are kube-proxy's minimum versions for its nftables mode.
const (
	oldestNFT            = "1.0.1"
	oldestNFTablesKernel = "5.13"
)

// ChoosePacketFilter prefers nftables to iptables, and fails if Services can use neither.
func ChoosePacketFilter() (PacketFilter, error) {
	unusable := checkNFTables()
	_, noIPTables := exec.LookPath("iptables-restore")
	switch {
	case unusable == nil:
		return NFTables, nil
	case noIPTables == nil:
		return IPTables, nil
	case errors.Is(unusable, exec.ErrNotFound):
		return "", errors.New("this host has neither nft nor iptables: install the nftables package")
	}
	return "", fmt.Errorf("%w: install the iptables package, which Services then use", unusable)
}

func checkNFTables() error {
	var system unix.Utsname
	banner, err := exec.Command("nft", "--version").Output()
	if err := errors.Join(err, unix.Uname(&system)); err != nil {
		return fmt.Errorf("nft does not run (%w)", err)
	}
	for _, part := range []struct{ name, text, oldest string }{
		{"nft", string(banner), oldestNFT}, {"Linux", unix.ByteSliceToString(system.Release[:]), oldestNFTablesKernel},
	} {
		number := regexp.MustCompile(`\d+(\.\d+)+`).FindString(part.text)
		found, err := version.ParseGeneric(number)
		if err != nil || !found.AtLeast(version.MustParseGeneric(part.oldest)) {
			return fmt.Errorf("%s %s is too old for Services on nftables, which need %s", part.name, number, part.oldest)
		}
	}
	if err := exec.Command("nft", "--check", "add table ip knarr-probe").Run(); err != nil {
		return fmt.Errorf("nft cannot use this kernel's nftables (%w)", err)
	}
	// The rules of load balancers need this, and some vendors' kernels leave it out.
	const usesFIB = "add table inet knarr-probe { chain probe { fib daddr type local; }; }"
	if err := exec.Command("nft", "--check", usesFIB).Run(); err != nil {
		return fmt.Errorf("this kernel's nftables lacks the module nft_fib_inet (%w)", err)
	}
	return nil
}
