// Package cri speaks to a node's container runtime, the embedded one or another.
package cri

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	runtimev1 "k8s.io/cri-api/pkg/apis/runtime/v1"

	"knarr/internal/base/atomicfile"
	"knarr/pkg/daemons/config"
)

// Dial returns a connection to the runtime at once, whether or not the socket answers yet.
func Dial(socket string) (*grpc.ClientConn, error) {
	return grpc.NewClient("unix://"+socket, grpc.WithTransportCredentials(insecure.NewCredentials()))
}

// ImageSocket is where the kubelet pulls images.
func ImageSocket(node *config.Node) string {
	return cmp.Or(node.ImageServiceEndpoint, node.AgentConfig.RuntimeSocket)
}

// CrictlConfig is the file that points crictl at the runtime.
func CrictlConfig(node *config.Node) string {
	return filepath.Join(node.AgentDir(), "etc", "crictl.yaml")
}

// WriteCrictlConfig writes the file at CrictlConfig.
func WriteCrictlConfig(node *config.Node) error {
	content := fmt.Sprintf("runtime-endpoint: %q\nimage-endpoint: %q\n",
		"unix://"+node.AgentConfig.RuntimeSocket, "unix://"+ImageSocket(node))
	return atomicfile.Write(CrictlConfig(node), []byte(content), 0o600)
}

// RunningContainers lists the running containers of a sandbox, or of all sandboxes if the id is empty.
func RunningContainers(
	ctx context.Context, runtime runtimev1.RuntimeServiceClient, sandboxID string,
) ([]*runtimev1.Container, error) {
	running := &runtimev1.ContainerStateValue{State: runtimev1.ContainerState_CONTAINER_RUNNING}
	filter := &runtimev1.ContainerFilter{PodSandboxId: sandboxID, State: running}
	list, err := runtime.ListContainers(ctx, &runtimev1.ListContainersRequest{Filter: filter})
	return list.GetContainers(), err
}

// Runtime is what a container runtime reports about itself. Only containerd fills in more than the name.
type Runtime struct {
	Name, Snapshotter string
	// CgroupDriver is for containerd 1, which cannot tell the kubelet itself.
	CgroupDriver string
	CNI          struct {
		PluginConfDir string
		PluginDirs    []string
	}
}

// Describe asks the runtime.
func Describe(ctx context.Context, socket string) (found Runtime, err error) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	conn, err := Dial(socket)
	if err != nil {
		return found, err
	}
	defer conn.Close()
	client := runtimev1.NewRuntimeServiceClient(conn)
	name, err := client.Version(ctx, &runtimev1.VersionRequest{})
	if status.Code(err) == codes.Unimplemented {
		return found, fmt.Errorf("%s does not speak CRI v1: "+
			"if it is containerd's, take cri out of disabled_plugins in /etc/containerd/config.toml", socket)
	}
	if err != nil {
		return found, err
	}
	state, stateErr := client.Status(ctx, &runtimev1.StatusRequest{Verbose: true})
	disks, err := runtimev1.NewImageServiceClient(conn).ImageFsInfo(ctx, &runtimev1.ImageFsInfoRequest{})
	found.Name = name.RuntimeName + " " + name.RuntimeVersion
	// Other runtimes have no such key.
	_ = json.Unmarshal([]byte(state.GetInfo()["cniconfig"]), &found.CNI)
	found.CgroupDriver = cgroupDriver(state.GetInfo()["config"])
	for _, disk := range disks.GetImageFilesystems() {
		_, found.Snapshotter, _ = strings.Cut(disk.GetFsId().GetMountpoint(), "io.containerd.snapshotter.v1.")
	}
	return found, errors.Join(stateErr, err)
}

func cgroupDriver(settings string) string {
	var parsed struct {
		Containerd struct {
			DefaultRuntimeName string
			Runtimes           map[string]struct{ Options struct{ SystemdCgroup bool } }
		}
	}
	if json.Unmarshal([]byte(settings), &parsed) != nil || parsed.Containerd.DefaultRuntimeName == "" {
		return ""
	}
	if parsed.Containerd.Runtimes[parsed.Containerd.DefaultRuntimeName].Options.SystemdCgroup {
		return "systemd"
	}
	return "cgroupfs"
}
