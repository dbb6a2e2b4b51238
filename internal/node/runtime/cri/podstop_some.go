package cri

import (
	"context"

	runtimev1 "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// StopPods stops the pods with these sandbox ids, all at once.
func StopPods(ctx context.Context, runtime runtimev1.RuntimeServiceClient, sandboxes []string) error {
	ctx, cancel := context.WithTimeout(ctx, StopTimeout)
	defer cancel()
	return each(sandboxes, func(id string) error { return stopPod(ctx, runtime, id) })
}
