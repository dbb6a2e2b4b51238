package installed

import (
	"context"
	"fmt"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"knarr/internal/controlplane/carotation"
	"knarr/internal/controlplane/servers"
	"knarr/internal/protocol/join"
	"knarr/internal/release/version"
	"knarr/internal/store/vault"
	knarrv1 "knarr/pkg/apis/knarr/v1"
)

// CARotation reads the state of the CAs' rotation. It connects anew, since each stage changes the certificates.
func (h Host) CARotation(ctx context.Context) (vault.Rotation, error) {
	v, err := h.Vault()
	if err != nil {
		return vault.Rotation{}, err
	}
	defer v.Store.Close()
	state, err := v.Read(ctx)
	return state.Rotation, err
}

// CAProgress says what a rotation that is in progress waits for.
func (h Host) CAProgress(ctx context.Context, api API, rotation vault.Rotation) (carotation.Progress, error) {
	all, err := h.Servers(ctx)
	if err != nil {
		return carotation.Progress{}, err
	}
	return carotation.Survey(ctx, api, rotation, servers.Names(all))
}

// CheckMayRotateCAs says why a rotation cannot begin now.
func (h Host) CheckMayRotateCAs(ctx context.Context) error {
	api, err := h.Connect(ctx)
	if err != nil {
		return err
	}
	all, err := h.Servers(ctx)
	if err != nil {
		return err
	}
	return api.checkMayRotateCAs(ctx, all, version.Number())
}

// checkMayRotateCAs wants every host at this program's version, since an older server would drop the rotation from the
// vault and an older agent would hold it up. It refuses during a server's upgrade, because both restart the servers.
func (api API) checkMayRotateCAs(ctx context.Context, all []servers.Server, own string) error {
	nodes, err := api.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	versions := map[string]string{}
	for _, node := range nodes.Items {
		if node.Annotations[join.CASkipAnnotation] != "true" {
			versions[node.Name] = node.Status.NodeInfo.KubeletVersion
		}
	}
	for _, server := range all {
		versions[server.Name] = server.Version
	}
	for _, name := range slices.Sorted(maps.Keys(versions)) {
		if runs := versions[name]; runs != "" && runs != own {
			return fmt.Errorf("%s runs %s, and this is %s: first bring all nodes to one version, "+
				"or annotate a Node that knarr does not run with %s=true", name, runs, own, join.CASkipAnnotation)
		}
	}

	upgrade, err := api.ClusterUpgrade(ctx)
	if upgrade == nil {
		return err
	}
	for _, turn := range upgrade.Status.Nodes {
		if turn.Server && turn.Phase == knarrv1.PhaseUpgrading {
			return fmt.Errorf("the server %s is being upgraded: wait until knarr status shows that the upgrade is over", turn.Name)
		}
	}
	return nil
}
