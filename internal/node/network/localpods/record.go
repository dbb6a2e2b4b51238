package localpods

import (
	"cmp"
	"encoding/json"
	"errors"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"strings"

	"github.com/vishvananda/netlink"
	"k8s.io/apimachinery/pkg/types"
)

type cniRecord struct {
	NetNS  string      `json:"netns"`
	Args   [][2]string `json:"cniArgs"`
	Result struct {
		Interfaces []struct {
			Name string `json:"name"`
			MAC  string `json:"mac"`
			// Sandbox is the network namespace of an interface that is not the host's.
			Sandbox string `json:"sandbox"`
		} `json:"interfaces"`
		IPs []struct {
			Address netip.Prefix `json:"address"`
			Gateway netip.Addr   `json:"gateway"`
			// Interface is an index into Interfaces.
			Interface int `json:"interface"`
		} `json:"ips"`
	} `json:"result"`
}

func readRecords(dir string) ([]cniRecord, error) {
	files, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var records []cniRecord
	for _, file := range files {
		if !file.Type().IsRegular() {
			continue
		}
		content, err := os.ReadFile(filepath.Join(dir, file.Name()))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		// A record that is half written is read again at its next event.
		var record cniRecord
		if json.Unmarshal(content, &record) == nil {
			records = append(records, record)
		}
	}
	return records, nil
}

// isLive is needed because records outlast a reboot. Network namespaces do not.
func (r cniRecord) isLive() bool {
	namespace := r.NetNS
	for _, device := range r.Result.Interfaces {
		// Under containerd 1.x, only the result names the namespace.
		namespace = cmp.Or(namespace, device.Sandbox)
	}
	_, err := os.Stat(namespace)
	// Docker names it by a process id, which may be another's by now.
	if port, found := r.port(); err == nil && found && strings.HasPrefix(namespace, "/proc/") {
		_, err = netlink.LinkByName(port.Device)
	}
	return err == nil
}

func (r cniRecord) pod() (id Pod) {
	for _, arg := range r.Args {
		switch name, value := arg[0], arg[1]; name {
		case "K8S_POD_NAMESPACE":
			id.Namespace = value
		case "K8S_POD_NAME":
			id.Name = value
		case "K8S_POD_UID":
			id.UID = types.UID(value)
		}
	}
	return id
}
