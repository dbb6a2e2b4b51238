package flannel

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"knarr/internal/base/atomicfile"
	"knarr/internal/base/retry"
	"knarr/internal/base/textfile"
	"knarr/internal/host"
	"knarr/pkg/daemons/config"
)

const (
	// viciSocket is where flannel expects strongSwan's daemon, charon.
	viciSocket = "/var/run/charon.vici"
	// charonMarker, in its environment, tells knarr's charon from the host's.
	charonMarker    = "KNARR_STARTED_CHARON"
	charonStartTime = time.Minute
	installCharon   = "install strongSwan (Debian and Ubuntu: " +
		"strongswan-charon, strongswan-swanctl and libstrongswan-standard-plugins)"

	charonConfMark = "# Written by knarr at each start.\n"
	// charonConf names the plugins, since one such as bypass-lan would exempt pods from IPsec.
	charonConf = charonConfMark + `charon {
  load = random nonce openssl aes sha1 sha2 hmac kdf gcm gmp drbg pem pkcs1 pkcs8 x509 kernel-netlink socket-default vici
  install_routes = no
  install_virtual_ip = no
  filelog {
    stderr {
      default = 0
    }
  }
}
`
)

// findCharon looks where flannel does.
func findCharon() (string, error) {
	for _, dir := range []string{
		"", "/usr/lib/strongswan", "/usr/lib/ipsec", "/usr/libexec/strongswan", "/usr/libexec/ipsec",
	} {
		if path, err := exec.LookPath(filepath.Join(dir, "charon")); err == nil {
			return path, nil
		}
	}
	return "", errors.New("the ipsec backend needs the program charon, which is missing: " + installCharon)
}

// checkCharonPlugins passes a charon that has its plugins built in.
func checkCharonPlugins() error {
	var plugins []string
	for _, dir := range []string{"/usr/lib*/ipsec", "/usr/lib*/strongswan", "/usr/lib/*/ipsec"} {
		paths, _ := filepath.Glob(dir + "/plugins/libstrongswan-*.so")
		for _, path := range paths {
			name := strings.TrimPrefix(filepath.Base(path), "libstrongswan-")
			plugins = append(plugins, strings.TrimSuffix(name, ".so"))
		}
	}
	for _, needed := range []string{"vici", "openssl"} {
		if len(plugins) > 0 && !slices.Contains(plugins, needed) {
			return fmt.Errorf("the ipsec backend needs strongSwan's %s plugin, which is missing: %s",
				needed, installCharon)
		}
	}
	return nil
}

// stopOwnCharon ends a charon that an earlier run has left. The kernel would, but AppArmor
// cancels the parent-death signal of a program that it confines.
func stopOwnCharon() {
	for _, process := range host.Processes() {
		if process.Name != "charon" || process.InContainer() {
			continue
		}
		environment, _ := os.ReadFile(fmt.Sprintf("/proc/%d/environ", process.PID))
		if strings.Contains(string(environment), charonMarker+"=") {
			// It may be ending already.
			_ = syscall.Kill(process.PID, syscall.SIGTERM)
		}
	}
}

func checkIKEPortIsFree() error {
	conn, err := net.ListenPacket("udp4", ":500")
	if err != nil {
		return fmt.Errorf("the ipsec backend runs its own charon, which needs UDP port 500 (%w): "+
			"stop the host's with systemctl disable --now strongswan-starter strongswan", err)
	}
	return conn.Close()
}

// charonIsConfined reports whether AppArmor keeps charon from reading StrongSwanDir.
func charonIsConfined() bool {
	path, err := findCharon()
	if err != nil {
		return false
	}
	if profiles, err := os.ReadFile("/sys/kernel/security/apparmor/profiles"); err == nil {
		return strings.Contains(string(profiles), path+" (enforce)")
	}
	// A container does not see the list.
	enabled, _ := os.ReadFile("/sys/module/apparmor/parameters/enabled")
	_, err = os.Stat("/etc/apparmor.d/" + strings.ReplaceAll(path[1:], "/", "."))
	return err == nil && strings.HasPrefix(string(enabled), "Y")
}

func charonConfFile(node *config.Node) string {
	return filepath.Join(node.AgentConfig.StrongSwanDir, "strongswan.conf")
}

// prepareCharon fails while the charon of the last session is still ending.
func prepareCharon(node *config.Node) error {
	stopOwnCharon()
	if err := errors.Join(checkIKEPortIsFree(), os.Setenv(charonMarker, "1")); err != nil || charonIsConfined() {
		return err
	}
	path := charonConfFile(node)
	if err := writeCharonConf(path); err != nil {
		return err
	}
	return os.Setenv("STRONGSWAN_CONF", path)
}

func writeCharonConf(path string) error {
	present, _ := textfile.Read(path, 1<<20)
	if atomicfile.CheckPlain(path) != nil || len(present) > 0 && !bytes.HasPrefix(present, []byte(charonConfMark)) {
		return retry.Permanent(fmt.Errorf("%s is there already, and knarr has not written it: "+
			"choose another --strongswan-dir", path))
	}
	return atomicfile.Write(path, []byte(charonConf), 0o600)
}

// awaitCharonLost says why charon must be started again, which flannel does only once.
func awaitCharonLost(ctx context.Context) error {
	ctx, lose := context.WithCancelCause(ctx)
	defer lose(nil)
	if err := watchKeys(ctx, func() { lose(errors.New("the kernel's IPsec keys were flushed")) }); err != nil {
		return err
	}
	deadline := time.Now().Add(charonStartTime)
	conn, err := net.Dial("unix", viciSocket)
	for err != nil && time.Now().Before(deadline) && retry.Pause(ctx, 100*time.Millisecond) {
		conn, err = net.Dial("unix", viciSocket)
	}
	if err != nil {
		return fmt.Errorf("charon did not start: %w", err)
	}
	context.AfterFunc(ctx, func() { conn.Close() })
	// charon sends nothing unasked, so this returns when it ends.
	_, _ = io.Copy(io.Discard, conn)
	lose(errors.New("charon ended"))
	return context.Cause(ctx)
}
