package podstop

import (
	"context"

	runtimev1 "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// Some stops the pods with these sandbox ids, all at once.
func Some(ctx context.Context, runtime runtimev1.RuntimeServiceClient, sandboxes []string) error {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	return each(sandboxes, func(id string) error { return stopPod(ctx, runtime, id) })
}
