package netpol

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"

	"github.com/fsnotify/fsnotify"
	"k8s.io/apimachinery/pkg/types"
)

// attachmentsDir is where containerd's CNI library records each pod's network
// from before its first container starts until the address is free. A pod's
// status is no substitute: it gets the address only after postStart hooks have
// run, and keeps it after another pod has taken it.
const attachmentsDir = "/var/lib/cni/results"

// podID includes the name because the UID of a mirror pod is its author's choice.
type podID struct {
	types.NamespacedName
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
		} `json:"interfaces"`
		IPs []struct {
			Address netip.Prefix `json:"address"`
			Gateway netip.Addr   `json:"gateway"`
			// Interface is an index into Interfaces.
			Interface int `json:"interface"`
		} `json:"ips"`
	} `json:"result"`
}

func readAttachments(dir string) (attachments, []bridgePort, error) {
	files, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, nil, err
	}
	attached := attachments{}
	var ports []bridgePort
	for _, file := range files {
		if !file.Type().IsRegular() {
			continue
		}
		content, err := os.ReadFile(filepath.Join(dir, file.Name()))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, nil, err
		}
		// A record that is half written is read again at its next event.
		var record cniRecord
		if json.Unmarshal(content, &record) != nil {
			continue
		}
		// Records outlast a reboot; network namespaces do not.
		pod := record.pod()
		if _, err := os.Stat(record.NetNS); err != nil || pod.uid == "" {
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
func watchAttachments(ctx context.Context, dir string, changed func()) error {
	watcher, err := fsnotify.NewWatcher()
	if err != nil {
		return fmt.Errorf("watch %s: %w", dir, err)
	}
	watch := func() error { return errors.Join(os.MkdirAll(dir, 0o700), watcher.Add(dir)) }
	if err := watch(); err != nil {
		watcher.Close()
		return fmt.Errorf("watch %s: %w", dir, err)
	}
	go func() {
		defer watcher.Close()
		for {
			select {
			case <-ctx.Done():
				return
			case event := <-watcher.Events:
				if event.Name == dir {
					// It was removed. Should this fail, pods' changes still cause a scan.
					_ = watch()
				}
			case <-watcher.Errors: //nolint:errcheck // events were lost, and the cure is a scan
			}
			changed()
		}
	}()
	return nil
}
