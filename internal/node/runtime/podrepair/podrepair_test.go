package podrepair

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/encoding/proto"
	"k8s.io/apimachinery/pkg/types"
	runtimev1 "k8s.io/cri-api/pkg/apis/runtime/v1"

	"knarr/internal/base/logging"
)

func TestAContainerIsCreatedOnlyOnItsRealVolumes(t *testing.T) {
	const (
		local   = "uid/volumes/kubernetes.io~local-volume/pv"
		csi     = "uid/volumes/kubernetes.io~csi/pv/mount"
		scratch = "uid/volumes/kubernetes.io~empty-dir/scratch"
		subPath = "uid/volume-subpaths/pv/app/0"
	)
	for name, c := range map[string]struct {
		path        string
		before, now []string
		fsType      string
		deleted     bool
		refusal     string
	}{
		"mounted":                         {path: local, now: []string{local}},
		"unmounted":                       {path: local, refusal: "unmounted"},
		"unmounted and deleted":           {path: local, deleted: true, refusal: "deleted"},
		"emptyDir":                        {path: scratch},
		"deleted emptyDir":                {path: scratch, deleted: true, refusal: "deleted"},
		"unmounted emptyDir in memory":    {path: scratch, before: []string{scratch}, refusal: "unmounted"},
		"a sidecar's own mount has ended": {path: scratch, before: []string{scratch}, fsType: "fuse.rclone"},
		"subPath beside a pod's own mount": {
			path: subPath, before: []string{csi, csi + "/inner"}, now: []string{csi, subPath},
		},
		"CSI driver that mounts nothing": {path: csi},
		"unmounted CSI volume":           {path: csi, before: []string{csi}, refusal: "unmounted"},
		"subPath":                        {path: subPath, now: []string{local, subPath}},
		"subPath of an unmounted volume": {
			path: subPath, before: []string{local}, now: []string{subPath}, refusal: "something",
		},
		"hostPath outside the pod's part": {path: "other/volumes/kubernetes.io~nfs/a", deleted: true},
	} {
		t.Run(name, func(t *testing.T) {
			keeper := New(logging.New(io.Discard, false), t.TempDir(), true)
			path, mounts := filepath.Join(keeper.files.dir, c.path), c.before
			keeper.files.listMounts = func() (found []mount, _ error) {
				for _, point := range mounts {
					found = append(found, mount{point, cmp.Or(c.fsType, "tmpfs")})
				}
				return found, nil
			}
			if !c.deleted {
				if err := os.MkdirAll(path, 0o700); err != nil {
					t.Fatal(err)
				}
			}
			if err := keeper.files.refresh(); err != nil {
				t.Fatal(err)
			}
			mounts = c.now
			_, err := gate{encoding.GetCodecV2(proto.Name), keeper}.Marshal(&runtimev1.CreateContainerRequest{
				SandboxConfig: &runtimev1.PodSandboxConfig{Metadata: &runtimev1.PodSandboxMetadata{Uid: "uid"}},
				Config:        &runtimev1.ContainerConfig{Mounts: []*runtimev1.Mount{{HostPath: path}}},
			})
			if (err != nil) != (c.refusal != "") || err != nil && !strings.Contains(err.Error(), c.refusal) {
				t.Fatalf("got %v, want %q", err, c.refusal)
			}
			if err == nil {
				return
			}
			if _, loss := keeper.inspect(t.Context(), Node{}); loss == nil {
				t.Error("the refusal leads to no repair")
			}
		})
	}
}

func TestAPodKeepsItsNetworkWhileTheHostsEndExists(t *testing.T) {
	var network sandboxNetwork
	const info = `{"pid":7,"cniResult":{"Interfaces":{
		"cni0":{"Sandbox":""},"veth1a":{"Sandbox":""},"eth0":{"Sandbox":"/run/netns/a"}}}}`
	if err := json.Unmarshal([]byte(info), &network); err != nil || network.PID != 7 {
		t.Fatalf("got %v, %v", network, err)
	}
	for devices, want := range map[string]bool{"eth0 cni0 veth1a": true, "eth0 cni0 veth2b": false} {
		exists := func(name string) bool { return slices.Contains(strings.Fields(devices), name) }
		if got := network.hasHostEnd(exists); got != want {
			t.Errorf("with %s on the host: got %v", devices, got)
		}
	}
}

func TestWhichProcessesClearTheDirectory(t *testing.T) {
	for line, want := range map[string]bool{
		"/bin/sh /usr/local/bin/k3s-uninstall.sh": true,
		"bash -x k3s-agent-uninstall.sh":          true,
		"sh /usr/bin/rke2-killall.sh":             true,
		"rm -rf /var/lib/kubelet/":                true,
		"/bin/rm -rf /var/lib/kubelet/pods":       true,
		"rm -rf /var/lib/kubelet-old":             false,
		"less /usr/local/bin/k3s-uninstall.sh":    false,
		"sh /opt/other-uninstall.sh":              false,
		"":                                        false,
	} {
		if got := isCleaner(strings.Split(line, " "), "/var/lib/kubelet"); got != want {
			t.Errorf("%q: got %v", line, got)
		}
	}
}

func TestTheNetworkCanRefuseOnlyItsOwnPods(t *testing.T) {
	var k Keeper
	k.GuardNetwork(func(pod types.NamespacedName) error { return errors.New(pod.String()) })
	for mode, want := range map[runtimev1.NamespaceMode]string{
		runtimev1.NamespaceMode_POD: "shop/web", runtimev1.NamespaceMode_NODE: "<nil>",
	} {
		err := k.admitToNetwork(&runtimev1.PodSandboxConfig{
			Metadata: &runtimev1.PodSandboxMetadata{Namespace: "shop", Name: "web"},
			Linux: &runtimev1.LinuxPodSandboxConfig{
				SecurityContext: &runtimev1.LinuxSandboxSecurityContext{NamespaceOptions: &runtimev1.NamespaceOption{Network: mode}},
			},
		})
		if fmt.Sprint(err) != want {
			t.Errorf("%s: got %v, want %s", mode, err, want)
		}
	}
}
