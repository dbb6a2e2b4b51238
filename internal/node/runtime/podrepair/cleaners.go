package podrepair

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"knarr/internal/base/retry"
	"knarr/internal/host"
)

// ErrCleared asks for a new start of the node, whose other files may have been deleted too.
var ErrCleared = errors.New("the clearing of the kubelet's directory has ended")

// awaitCleaners waits for processes that are deleting the kubelet's directory. It returns ErrCleared if there were any.
func (k *Keeper) awaitCleaners(ctx context.Context) error {
	if checkNoCleaner(k.root) == nil {
		return nil
	}
	err := retry.Until(ctx, k.log, "the clearing of "+k.root+" to end", func() error { return checkNoCleaner(k.root) })
	return cmp.Or(err, ErrCleared)
}

// checkNoCleaner fails while a process may yet delete the kubelet's directory. It would
// reach through any volume that was mounted there again, and delete the data.
func checkNoCleaner(root string) error {
	for _, process := range host.Processes() {
		line, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", process.PID))
		arguments := strings.Split(strings.TrimRight(string(line), "\x00"), "\x00")
		if isCleaner(arguments, root) && !process.InContainer() {
			return fmt.Errorf("process %d (%.80q) could delete the data of volumes that were mounted now",
				process.PID, strings.Join(arguments, " "))
		}
	}
	return nil
}

// isCleaner knows rm, and the scripts of k3s and RKE2, which unmount long before they delete.
func isCleaner(arguments []string, root string) bool {
	switch program := filepath.Base(arguments[0]); program {
	case "rm":
		return slices.ContainsFunc(arguments[1:], func(path string) bool {
			return strings.HasPrefix(filepath.Clean(path)+"/", root+"/")
		})
	case "sh", "ash", "bash", "dash":
		return slices.ContainsFunc(arguments[1:], func(path string) bool {
			script := filepath.Base(path)
			return (strings.HasPrefix(script, "k3s-") || strings.HasPrefix(script, "rke2-")) &&
				(strings.HasSuffix(script, "-uninstall.sh") || strings.HasSuffix(script, "-killall.sh"))
		})
	}
	return false
}
