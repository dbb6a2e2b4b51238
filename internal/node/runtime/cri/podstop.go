package cri

import (
	"context"
	"encoding/json"
	"errors"
	"strconv"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	runtimev1 "k8s.io/cri-api/pkg/apis/runtime/v1"

	"knarr/internal/base/retry"
)

const (
	// maxGrace bounds what a pod may ask for, so that a shutdown does not hang.
	maxGrace = 30 * time.Second
	// StopTimeout also leaves time to take down pods' networks.
	StopTimeout = maxGrace + 25*time.Second

	// The kubelet leaves these on each container for just this case.
	graceAnnotation   = "io.kubernetes.pod.terminationGracePeriod"
	preStopAnnotation = "io.kubernetes.container.preStopHandler"
)

// StopAllPods stops every pod at once, and returns how many there were.
func StopAllPods(ctx context.Context, socket string) (int, error) {
	ctx, cancel := context.WithTimeout(ctx, StopTimeout)
	defer cancel()
	conn, err := Dial(socket)
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	runtime := runtimev1.NewRuntimeServiceClient(conn)
	var pods *runtimev1.ListPodSandboxResponse
	for {
		// The service refuses until it has found its containers again.
		pods, err = runtime.ListPodSandbox(ctx, &runtimev1.ListPodSandboxRequest{})
		if err == nil {
			break
		}
		if !retry.Pause(ctx, 100*time.Millisecond) {
			return 0, err
		}
	}
	return len(pods.Items), inParallel(pods.Items, func(pod *runtimev1.PodSandbox) error {
		return stopPod(ctx, runtime, pod.Id)
	})
}

func stopPod(ctx context.Context, runtime runtimev1.RuntimeServiceClient, id string) error {
	running, err := RunningContainers(ctx, runtime, id)
	if err == nil {
		err = inParallel(running, func(container *runtimev1.Container) error {
			return stopContainer(ctx, runtime, container)
		})
	}
	_, sandboxErr := runtime.StopPodSandbox(ctx, &runtimev1.StopPodSandboxRequest{PodSandboxId: id})
	return errors.Join(err, sandboxErr)
}

func stopContainer(ctx context.Context, runtime runtimev1.RuntimeServiceClient, container *runtimev1.Container) error {
	grace := maxGrace
	seconds, err := strconv.Atoi(container.Annotations[graceAnnotation])
	if err == nil && seconds < int(maxGrace.Seconds()) {
		grace = time.Duration(seconds) * time.Second
	}
	deadline := time.Now().Add(grace)
	var hook corev1.LifecycleHandler
	if json.Unmarshal([]byte(container.Annotations[preStopAnnotation]), &hook) == nil && grace > 0 {
		if hook.Exec != nil {
			// As with the kubelet, a hook that fails does not keep the container running.
			_, _ = runtime.ExecSync(ctx, &runtimev1.ExecSyncRequest{
				ContainerId: container.Id, Cmd: hook.Exec.Command, Timeout: int64(grace.Seconds()),
			})
		} else if hook.Sleep != nil {
			retry.Pause(ctx, time.Duration(min(hook.Sleep.Seconds, int64(grace.Seconds())))*time.Second)
		}
	}
	// The kubelet, too, always leaves two seconds.
	left := max(int64(time.Until(deadline).Seconds()), 2)
	_, err = runtime.StopContainer(ctx, &runtimev1.StopContainerRequest{ContainerId: container.Id, Timeout: left})
	return err
}

func inParallel[T any](items []T, do func(T) error) error {
	errs := make([]error, len(items))
	var running sync.WaitGroup
	for i, item := range items {
		running.Go(func() { errs[i] = do(item) })
	}
	running.Wait()
	return errors.Join(errs...)
}

// StopPods stops the pods with these sandbox ids, all at once.
func StopPods(ctx context.Context, runtime runtimev1.RuntimeServiceClient, sandboxes []string) error {
	ctx, cancel := context.WithTimeout(ctx, StopTimeout)
	defer cancel()
	return inParallel(sandboxes, func(id string) error { return stopPod(ctx, runtime, id) })
}
