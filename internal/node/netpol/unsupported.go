package netpol

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os/exec"

	"k8s.io/client-go/kubernetes"

	"knarr/internal/wakeup"
)

const cure = "install the nftables package and restart knarr, or start the servers with --disable-network-policy"

// Supported says why this host cannot enforce policies, if it cannot.
func Supported(ctx context.Context) error {
	output, err := exec.CommandContext(ctx, "nft", "--check", "add table inet "+tableName).CombinedOutput()
	switch {
	case errors.Is(err, exec.ErrNotFound):
		return errors.New("the nft program is missing")
	case err != nil:
		return fmt.Errorf("nft does not work (%w: %.200q)", err, bytes.TrimSpace(output))
	}
	return nil
}

// Complain stands in for an Enforcer on a host that is not Supported. It warns
// at once, and logs an error whenever there are policies or they change.
func Complain(ctx context.Context, log *slog.Logger, client kubernetes.Interface, reason error) error {
	log.Warn(fmt.Sprintf("NetworkPolicy is NOT enforced on this node, because %v: %s", reason, cure))
	changed := wakeup.New()
	policies, err := watchPolicies(ctx, log, client, changed.Raise)
	if err != nil {
		return err
	}
	for changed.Await(ctx) {
		if count := len(policies.GetStore().ListKeys()); count > 0 {
			log.Error(fmt.Sprintf("this node's pods are open to all, although the cluster has network policies (%d), because %v: %s", count, reason, cure))
		}
	}
	return nil
}
