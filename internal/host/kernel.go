package host

import (
	"errors"
	"fmt"
	"math"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/vishvananda/netlink"

	"knarr/internal/base/atomicfile"
)

// LoadModules tries to load kernel modules that are not there yet. It cannot
// tell a failure from a built-in module, so callers check for the feature.
func LoadModules(names ...string) {
	for _, name := range names {
		if !atomicfile.Resolves("/sys/module/" + name) {
			// BusyBox's modprobe has no long flags.
			_ = exec.Command("modprobe", "-q", name).Run()
		}
	}
}

// EnableForwarding lets the host route for pods in the family of nodeIP, and
// has bridged traffic pass the packet filter, which Services rely on.
func EnableForwarding(nodeIP netip.Addr) error {
	if !atomicfile.Resolves("/proc/sys/net/bridge") {
		return errors.New("the kernel module br_netfilter is missing: " +
			"install your kernel's extra modules, or load it on the outer host")
	}
	if nodeIP.Is4() {
		return errors.Join(setSysctl("net/ipv4/ip_forward", "1"), setSysctl("net/bridge/bridge-nf-call-iptables", "1"))
	}
	// A forwarding host ignores router advertisements at accept_ra=1, and would
	// lose its own default route.
	if uplink, err := InterfaceOf(nodeIP); err == nil {
		if name := "net/ipv6/conf/" + uplink.Name + "/accept_ra"; sysctl(name) == "1" {
			if err := setSysctl(name, "2"); err != nil {
				return err
			}
		}
	}
	return errors.Join(setSysctl("net/ipv6/conf/all/forwarding", "1"),
		setSysctl("net/bridge/bridge-nf-call-ip6tables", "1"))
}

// RouteServices gives a host with no default route a route to the Service
// range. Without one, the kernel refuses a connection before kube-proxy's rules
// can redirect it.
func RouteServices(services netip.Prefix, nodeIP netip.Addr) (added bool, err error) {
	if route, err := DefaultRoute(Family(nodeIP)); err != nil || route != nil {
		return false, err
	}
	uplink, err := InterfaceOf(nodeIP)
	if err != nil {
		return false, err
	}
	route := netlink.Route{LinkIndex: uplink.Index, Dst: IPNet(services), Src: nodeIP.AsSlice(), Priority: math.MaxInt16}
	if err := netlink.RouteReplace(&route); err != nil {
		return false, fmt.Errorf("add a route to %s: %w", services, err)
	}
	return true, nil
}

func sysctl(name string) string {
	value, _ := os.ReadFile(filepath.Join("/proc/sys", name))
	return strings.TrimSpace(string(value))
}

func setSysctl(name, value string) error {
	if sysctl(name) == value {
		return nil
	}
	return os.WriteFile(filepath.Join("/proc/sys", name), []byte(value), 0o644)
}

// CheckKernelDefaults names the sysctls that a kubelet would otherwise set itself.
func CheckKernelDefaults() error {
	var wrong []string
	for _, wanted := range []string{
		"vm.overcommit_memory=1", "vm.panic_on_oom=0", "kernel.panic=10", "kernel.panic_on_oops=1",
		"kernel.keys.root_maxkeys=1000000", "kernel.keys.root_maxbytes=25000000",
	} {
		if name, value, _ := strings.Cut(wanted, "="); sysctl(strings.ReplaceAll(name, ".", "/")) != value {
			wrong = append(wrong, wanted)
		}
	}
	if len(wrong) == 0 {
		return nil
	}
	return errors.New("the kernel's defaults are protected, so set these in /etc/sysctl.d/90-knarr.conf, " +
		"a line each, and run sysctl --system: " + strings.Join(wrong, " "))
}
