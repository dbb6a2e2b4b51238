package conntrack

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"knarr/internal/base/atomicfile"
	"knarr/internal/host/datadir"
)

const (
	countSetting = "nf_conntrack_acct"
	timeSetting  = "nf_conntrack_timestamp"
	eventSetting = "nf_conntrack_events"
)

// Accounting switches the kernel's settings that give new connections counts, a start time and an event at their end.
type Accounting struct {
	settingsDir string
	// record lists the settings that knarr has switched on. It ends with the boot, as they do.
	record string
}

// HostAccounting is that of this host.
func HostAccounting() Accounting {
	return Accounting{"/proc/sys/net/netfilter", datadir.RunDir + "/flows-sysctls.json"}
}

// SwitchOn changes only the settings that are off. A kernel may be built without times or events.
func (a Accounting) SwitchOn() error {
	changed, _ := atomicfile.ReadJSON[[]string](a.record)
	var errs []error
	for _, name := range []string{countSetting, timeSetting, eventSetting} {
		value, err := os.ReadFile(filepath.Join(a.settingsDir, name))
		if strings.TrimSpace(string(value)) == "0" {
			if !slices.Contains(changed, name) {
				changed = append(changed, name)
			}
			err = atomicfile.WriteJSON(a.record, changed)
			if err == nil {
				err = a.set(name, "1")
			}
		}
		if err != nil && (name == countSetting || !errors.Is(err, fs.ErrNotExist)) {
			errs = append(errs, fmt.Errorf("set the sysctl net.netfilter.%s to 1: %w", name, err))
		}
	}
	return errors.Join(errs...)
}

// IsOn reports whether Restore has work.
func (a Accounting) IsOn() bool { return atomicfile.Exists(a.record) }

// Restore switches off what SwitchOn has switched on, in this run or an earlier one.
func (a Accounting) Restore() error {
	changed, _ := atomicfile.ReadJSON[[]string](a.record)
	for _, name := range changed {
		value, _ := os.ReadFile(filepath.Join(a.settingsDir, name))
		if strings.TrimSpace(string(value)) != "1" {
			continue
		}
		if err := a.set(name, "0"); err != nil {
			return fmt.Errorf("set the sysctl net.netfilter.%s back to 0: %w", name, err)
		}
	}
	return os.RemoveAll(a.record)
}

func (a Accounting) set(name, value string) error {
	return os.WriteFile(filepath.Join(a.settingsDir, name), []byte(value), 0o644)
}
