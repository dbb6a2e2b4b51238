package containerd

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	containerd "github.com/containerd/containerd/v2/client"
	"github.com/containerd/containerd/v2/core/containers"
	"github.com/containerd/errdefs"
	runtimev1 "k8s.io/cri-api/pkg/apis/runtime/v1"

	"knarr/internal/node/runtime/cri"
)

const (
	criNamespace   = "k8s.io"
	discardTimeout = time.Minute
	// stopGraceSeconds is the kubelet's default.
	stopGraceSeconds = 30
)

// withClient uses containerd's own API, which answers while the CRI does not yet.
func (d *Daemon) withClient(ctx context.Context, use func(context.Context, *containerd.Client) error) error {
	ctx, cancel := context.WithTimeout(ctx, discardTimeout)
	defer cancel()
	client, err := containerd.New(d.node.Containerd.Address, containerd.WithDefaultNamespace(criNamespace))
	if err != nil {
		return err
	}
	defer client.Close()
	return use(ctx, client)
}

// discard kills a container and deletes its record.
func (d *Daemon) discard(ctx context.Context, id string) error {
	return d.withClient(ctx, func(ctx context.Context, client *containerd.Client) error {
		container, err := client.LoadContainer(ctx, id)
		if err != nil {
			return err
		}
		task, err := container.Task(ctx, nil)
		if err == nil {
			_, err = task.Delete(ctx, containerd.WithProcessKill)
		}
		if err != nil && !errdefs.IsNotFound(err) {
			return err
		}
		return container.Delete(ctx, containerd.WithSnapshotCleanup)
	})
}

// discardDuplicates keeps the newest of the containers that share a name, which is the
// one that the kubelet knows.
func (d *Daemon) discardDuplicates(ctx context.Context) error {
	return d.withClient(ctx, func(ctx context.Context, client *containerd.Client) error {
		all, err := client.ContainerService().List(ctx)
		createdAt := func(c containers.Container) int64 { return c.CreatedAt.UnixNano() }
		for _, older := range superseded(all, criName, createdAt) {
			err = errors.Join(err, d.discard(ctx, older.ID))
		}
		return err
	})
}

func criName(container containers.Container) string {
	var record struct{ Metadata struct{ Name string } }
	if extension := container.Extensions["io.cri-containerd.container.metadata"]; extension != nil {
		// A damaged record has no name.
		_ = json.Unmarshal(extension.GetValue(), &record)
	}
	return record.Metadata.Name
}

// stopDuplicates ends running containers that have been replaced. The kubelet looks only at the newest.
func (d *Daemon) stopDuplicates(ctx context.Context, runtime runtimev1.RuntimeServiceClient) error {
	running, err := cri.RunningContainers(ctx, runtime, "")
	for _, older := range superseded(running, podAndName, (*runtimev1.Container).GetCreatedAt) {
		d.log.Warn(fmt.Sprintf("the container %s of the pod %s/%s runs twice: stopping the older copy",
			older.GetMetadata().GetName(),
			older.Labels["io.kubernetes.pod.namespace"], older.Labels["io.kubernetes.pod.name"]))
		request := &runtimev1.StopContainerRequest{ContainerId: older.Id, Timeout: stopGraceSeconds}
		_, stopErr := runtime.StopContainer(ctx, request)
		err = errors.Join(err, stopErr)
	}
	return err
}

// podAndName is empty for a container that is not the kubelet's.
func podAndName(container *runtimev1.Container) string {
	if pod := container.Labels["io.kubernetes.pod.uid"]; pod != "" {
		return pod + "/" + container.GetMetadata().GetName()
	}
	return ""
}

// superseded returns each item that has a newer one of its name. An empty name matches none.
func superseded[T any](items []T, name func(T) string, created func(T) int64) (older []T) {
	seen := map[string]bool{}
	newestFirst := func(a, b T) int { return cmp.Compare(created(b), created(a)) }
	for _, item := range slices.SortedFunc(slices.Values(items), newestFirst) {
		key := name(item)
		if key != "" && seen[key] {
			older = append(older, item)
		}
		seen[key] = true
	}
	return older
}
