package rollout

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"knarr/internal/base/args"
	knarrv1 "knarr/pkg/apis/knarr/v1"
)

// maxNamed keeps the condition's message short.
const maxNamed = 5

// summary gives the reason and the message of the Ready condition. obstacle is what holds up all hosts.
func (p *pass) summary(obstacle error) (reason, message string) {
	var done int
	var failed, active, held, off []string
	onlyAgentsOff := true
	for _, t := range p.turns {
		line := t.Name + ": " + t.Message
		switch {
		case t.Phase == knarrv1.PhaseDone:
			done++
			continue
		case t.Phase == knarrv1.PhaseFailed:
			failed = append(failed, line)
		case isActive(t.Phase):
			active = append(active, strings.TrimSuffix(line, ": "))
		case t.member.Off:
			off = append(off, t.Name+": "+offMessage)
		case t.Message != "":
			held = append(held, line)
		}
		onlyAgentsOff = onlyAgentsOff && t.member.Off && !t.Server
	}
	count := fmt.Sprintf("%d of %d nodes have %s or newer", done, len(p.turns), p.spec.Version)
	switch {
	case len(failed) > 0:
		return knarrv1.UpgradeStopped, count + "; stopped at " + some(failed)
	case len(active) > 0:
		return knarrv1.UpgradeRunning, count + "; " + some(active)
	case obstacle != nil:
		return knarrv1.UpgradeStopped, count + "; " + obstacle.Error()
	case len(p.turns) == 0:
		return knarrv1.UpgradeWaiting, "the node selector takes no node"
	case done == len(p.turns):
		return knarrv1.UpgradeComplete, count
	case onlyAgentsOff:
		return knarrv1.UpgradeNodesOff, count + "; " + some(off)
	}
	return knarrv1.UpgradeWaiting, count + "; " + some(append(held, off...))
}

func some(lines []string) string { return strings.Join(args.Abridged(lines, maxNamed), "; ") }

func setCondition(upgrade *knarrv1.ClusterUpgrade, reason, message string) {
	condition := metav1.Condition{
		Type: knarrv1.ConditionReady, Status: metav1.ConditionFalse,
		Reason: reason, Message: message, ObservedGeneration: upgrade.Generation,
	}
	if reason == knarrv1.UpgradeComplete {
		condition.Status = metav1.ConditionTrue
	}
	upgrade.Status.ObservedGeneration = upgrade.Generation
	meta.SetStatusCondition(&upgrade.Status.Conditions, condition)
}

// State returns the reason and the message of the Ready condition, if that is about the present spec.
func State(upgrade *knarrv1.ClusterUpgrade) (reason, message string) {
	ready := meta.FindStatusCondition(upgrade.Status.Conditions, knarrv1.ConditionReady)
	if ready == nil || ready.ObservedGeneration != upgrade.Generation {
		return knarrv1.UpgradeRunning, "no server has taken it up yet"
	}
	return ready.Reason, ready.Message
}
