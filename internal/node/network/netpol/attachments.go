package netpol

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/fsnotify/fsnotify"
	"github.com/vishvananda/netlink"
	"k8s.io/apimachinery/pkg/types"
)

// attachmentDirs are where the runtime's CNI library records each pod's network
// from before its first container starts until the address is free. A pod's
// status is no substitute: it gets the address only after postStart hooks have
// run, and keeps it after another pod has taken it. The second is cri-dockerd's.
func attachmentDirs() []string { return []string{"/var/lib/cni/results", "/var/lib/cni/cache/results"} }

// podID includes the name because the UID of a mirror pod is its author's choice.
type podID struct {
	types.NamespacedName
	// uid is empty in the records of cri-dockerd.
	uid types.UID
}

// attachments say which pod has each address on this node.
type attachments map[netip.Addr]podID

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

func readAttachments(dirs []string) (attachments, []bridgePort, error) {
	var records []cniRecord
	for _, dir := range dirs {
		found, err := readRecords(dir)
		if err != nil {
			return nil, nil, err
		}
		records = append(records, found...)
	}
	attached := attachments{}
	var ports []bridgePort
	for _, record := range records {
		pod := record.pod()
		if pod.Name == "" || !record.isLive() {
			continue
		}
		if port, found := record.port(); found {
			ports = append(ports, port)
		}
		for _, ip := range record.Result.IPs {
			if address := ip.Address.Addr(); address.IsValid() && !address.IsLoopback() {
				attached[address] = pod
			}
		}
	}
	return attached, ports, nil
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
		_, err = netlink.LinkByName(port.device)
	}
	return err == nil
}

func (r cniRecord) pod() (id podID) {
	for _, arg := range r.Args {
		switch name, value := arg[0], arg[1]; name {
		case "K8S_POD_NAMESPACE":
			id.Namespace = value
		case "K8S_POD_NAME":
			id.Name = value
		case "K8S_POD_UID":
			id.uid = types.UID(value)
		}
	}
	return id
}

// watchAttachments does not let events settle, since a pod is waiting.
func watchAttachments(ctx context.Context, dirs []string, changed func()) error {
	watcher, err := fsnotify.NewWatcher()
	if err != nil {
		return fmt.Errorf("watch the pods' network records: %w", err)
	}
	watch := func(dir string) error { return errors.Join(os.MkdirAll(dir, 0o700), watcher.Add(dir)) }
	for _, dir := range dirs {
		if err := watch(dir); err != nil {
			watcher.Close()
			return fmt.Errorf("watch %s: %w", dir, err)
		}
	}
	go func() {
		defer watcher.Close()
		for {
			select {
			case <-ctx.Done():
				return
			case event := <-watcher.Events:
				if slices.Contains(dirs, event.Name) {
					// It was removed. Should this fail, pods' changes still cause a scan.
					_ = watch(event.Name)
				}
			case <-watcher.Errors: //nolint:errcheck // events were lost, and the cure is a scan
			}
			changed()
		}
	}()
	return nil
}
