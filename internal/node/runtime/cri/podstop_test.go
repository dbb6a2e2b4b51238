package cri

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"

	"google.golang.org/grpc"
	runtimev1 "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// recordingRuntime notes the calls that stop a container.
type recordingRuntime struct {
	runtimev1.RuntimeServiceClient
	container *runtimev1.Container
	calls     []string
	timeout   int64
}

func (r *recordingRuntime) ListContainers(
	_ context.Context, request *runtimev1.ListContainersRequest, _ ...grpc.CallOption,
) (*runtimev1.ListContainersResponse, error) {
	r.calls = append(r.calls, fmt.Sprint("list ", request.Filter.PodSandboxId, " ", request.Filter.State.State))
	return &runtimev1.ListContainersResponse{Containers: []*runtimev1.Container{r.container}}, nil
}

func (r *recordingRuntime) ExecSync(
	_ context.Context, request *runtimev1.ExecSyncRequest, _ ...grpc.CallOption,
) (*runtimev1.ExecSyncResponse, error) {
	r.calls = append(r.calls, fmt.Sprint("exec ", request.Cmd))
	return nil, errors.New("the hook fails")
}

func (r *recordingRuntime) StopContainer(
	_ context.Context, request *runtimev1.StopContainerRequest, _ ...grpc.CallOption,
) (*runtimev1.StopContainerResponse, error) {
	r.calls, r.timeout = append(r.calls, "stop"), request.Timeout
	return nil, nil
}

func (r *recordingRuntime) StopPodSandbox(
	context.Context, *runtimev1.StopPodSandboxRequest, ...grpc.CallOption,
) (*runtimev1.StopPodSandboxResponse, error) {
	r.calls = append(r.calls, "stop sandbox")
	return nil, nil
}

func TestPodsGetTheirGracePeriod(t *testing.T) {
	const execHook = `{"exec": {"command": ["drain"]}}`
	for _, c := range []struct {
		grace, hook, hookCall string
		timeout               int64
	}{
		{"", "", "", 30},
		{"10", "", "", 10},
		{"3600", "", "", 30},
		{"10", execHook, "exec [drain], ", 10},
		{"0", execHook, "", 2},
		{"10", `{"sleep": {"seconds": 4}}`, "", 6},
		{"10", `{"sleep": {"seconds": 400}}`, "", 2},
	} {
		synctest.Test(t, func(t *testing.T) {
			annotations := map[string]string{graceAnnotation: c.grace, preStopAnnotation: c.hook}
			runtime := &recordingRuntime{container: &runtimev1.Container{Annotations: annotations}}
			err := StopPods(t.Context(), runtime, []string{"pod"})
			want := "list pod CONTAINER_RUNNING, " + c.hookCall + "stop, stop sandbox"
			if err != nil || strings.Join(runtime.calls, ", ") != want || runtime.timeout != c.timeout {
				t.Errorf("%+v: got %q with %d seconds, and %v", c, runtime.calls, runtime.timeout, err)
			}
		})
	}
}
