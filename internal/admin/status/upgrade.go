package status

import (
	"context"
	"fmt"

	"knarr/internal/admin/installed"
	"knarr/internal/controlplane/rollout"
	knarrv1 "knarr/pkg/apis/knarr/v1"
)

func (s *survey) upgrade(ctx context.Context, api installed.API) {
	switch upgrade, err := api.ClusterUpgrade(ctx); {
	case err != nil:
		s.Warn("upgrade", err.Error(), s.logStep())
	case upgrade != nil:
		s.checkUpgrade(upgrade)
	}
}

func (l *Findings) checkUpgrade(upgrade *knarrv1.ClusterUpgrade) {
	reason, message := rollout.State(upgrade)
	switch message = fmt.Sprintf("%.600s", message); reason {
	case knarrv1.UpgradeComplete:
		l.Pass("upgrade", message)
	case knarrv1.UpgradeStopped:
		l.Fail("upgrade", message, "cure that and run knarr upgrade --cluster again, "+
			"or give up with knarr kubectl delete clusterupgrade knarr")
	default:
		l.Warn("upgrade", message, "knarr kubectl describe clusterupgrade knarr")
	}
}
