package teardown

import (
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"knarr/internal/base/atomicfile"
	"knarr/internal/host"
	"knarr/internal/host/datadir"
	"knarr/internal/node/runtime/cri"
	"knarr/pkg/daemons/config"
)

const cniResults = "/var/lib/cni/results"

// podTraces are what knarr's pods have in directories that other runtimes use too.
type podTraces struct {
	namespaces, files []string
	// othersUseCNI says that some container there is not knarr's.
	othersUseCNI bool
	// othersRun says that one of those still has its namespace. A crash leaves records without one.
	othersRun bool
}

func findPods(node *config.Node) podTraces {
	var found podTraces
	bundles, _ := filepath.Glob(filepath.Join(node.Containerd.State, "io.containerd.runtime.v2.task", "*", "*"))
	for _, bundle := range bundles {
		namespace, id := filepath.Base(filepath.Dir(bundle)), filepath.Base(bundle)
		found.files = append(found.files, filepath.Join("/run/containerd/runc", namespace, id))
		// The format of this file varies with containerd's version.
		address, _ := os.ReadFile(filepath.Join(bundle, "bootstrap.json"))
		found.files = append(found.files,
			regexp.MustCompile(`/run/containerd/s/[[:xdigit:]]+`).FindAllString(string(address), -1)...)
	}
	records, _ := filepath.Glob(cniResults + "/*")
	for _, path := range records {
		var record struct{ ContainerID, NetNS string }
		text, _ := os.ReadFile(path)
		if json.Unmarshal(text, &record) != nil || !isSandbox(node, record.ContainerID) {
			found.othersUseCNI, found.othersRun = true, found.othersRun || exists(record.NetNS)
			continue
		}
		found.files = append(found.files, path)
		if name := filepath.Base(record.NetNS); strings.HasPrefix(name, "cni-") {
			found.namespaces = append(found.namespaces, "/run/netns/"+name)
		}
	}
	return found
}

func isSandbox(node *config.Node, id string) bool {
	sandboxes := filepath.Join(node.Containerd.Root, "io.containerd.grpc.v1.cri", "sandboxes")
	return id != "" && exists(filepath.Join(sandboxes, filepath.Base(id)))
}

// killPods ends the programs that knarr has unpacked, and all below them.
func (t *Teardown) killPods(ctx context.Context) {
	socket := t.Config.Node.AgentConfig.RuntimeSocket
	if t.Config.Node.HasExternalRuntime() && host.SocketAnswers(socket) == nil {
		t.step("stop", "the pods of the runtime at "+socket, func() error {
			_, err := cri.StopAllPods(ctx, socket)
			return err
		})
	}
	programs := filepath.Join(atomicfile.RealPath(t.Config.Node.DataDir), "data") + "/"
	isShim := func(p host.Process) bool {
		return strings.HasPrefix(p.Program, programs) && strings.HasPrefix(filepath.Base(p.Program), "containerd-shim")
	}
	for _, shim := range slices.DeleteFunc(host.Processes(), func(p host.Process) bool { return !isShim(p) }) {
		t.step("kill", fmt.Sprintf("the pod under process %d", shim.PID), func() error {
			// A shim adopts its containers' orphans, so it goes last.
			for _, gone := range []func() bool{
				func() bool { return killWhere(func(p host.Process) bool { return p.Parent == shim.PID }) },
				func() bool { return killWhere(func(p host.Process) bool { return p.PID == shim.PID && isShim(p) }) },
			} {
				if err := await(ctx, gone); err != nil {
					return err
				}
			}
			return nil
		})
	}
}

func killWhere(match func(host.Process) bool) (none bool) {
	doomed := slices.DeleteFunc(host.Processes(), func(p host.Process) bool { return !match(p) })
	for _, p := range doomed {
		// It may have ended by itself.
		_ = syscall.Kill(p.PID, syscall.SIGKILL)
	}
	return len(doomed) == 0
}

// removeCgroups also kills containers whose shim had died before.
func (t *Teardown) removeCgroups(ctx context.Context) {
	roots, _ := filepath.Glob("/sys/fs/cgroup/kubepods*")
	perController, _ := filepath.Glob("/sys/fs/cgroup/*/kubepods*")
	roots = slices.DeleteFunc(append(roots, perController...), func(dir string) bool {
		return atomicfile.RealPath(dir) != dir || filepath.Base(dir) != "kubepods" && filepath.Base(dir) != "kubepods.slice"
	})
	if len(roots) == 0 {
		return
	}
	t.step("remove", "the cgroup kubepods", func() error {
		err := await(ctx, func() bool {
			roots = slices.DeleteFunc(roots, emptyCgroup)
			return len(roots) == 0
		})
		// systemd would otherwise keep the slice, and make its cgroup again.
		_ = runQuietly(ctx, "systemctl", "stop", "kubepods.slice")
		return err
	})
}

func emptyCgroup(root string) (gone bool) {
	var dirs []string
	_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			dirs = append(dirs, path)
		}
		return nil // what cannot be read has gone, or shows below
	})
	for _, dir := range slices.Backward(dirs) {
		members, _ := os.ReadFile(filepath.Join(dir, "cgroup.procs"))
		for text := range strings.FieldsSeq(string(members)) {
			if pid, err := strconv.Atoi(text); err == nil && pid > 1 && pid != os.Getpid() {
				_ = syscall.Kill(pid, syscall.SIGKILL)
			}
		}
		_ = syscall.Rmdir(dir) // it fails until the processes have gone
	}
	return !exists(root)
}

func (t *Teardown) removeRunFiles(pods podTraces, alone bool) {
	paths := slices.Concat(pods.files, pods.namespaces, []string{datadir.RunDir})
	if alone {
		paths = append(paths, t.Config.Node.Containerd.Address, t.Config.Node.Containerd.Address+".ttrpc")
		if host.SocketAnswers(nriSocket) != nil || t.DryRun {
			paths = append(paths, nriSocket)
		}
	}
	for _, path := range paths {
		t.remove(path)
	}
}

const nriSocket = "/run/nri/nri.sock"
