package clusterupgrade

import (
	"context"
	"errors"
	"fmt"
	"io"
	"text/tabwriter"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"knarr/internal/base/logging"
	"knarr/internal/base/retry"
	"knarr/internal/controlplane/rollout"
	knarrv1 "knarr/pkg/apis/knarr/v1"
)

// lookInterval is that of polling, which unlike a watch needs no care when this server restarts.
const lookInterval = 500 * time.Millisecond

// printPlan lists the hosts in the order of their turns. Those with one number go at once.
func printPlan(out io.Writer, members []rollout.Member, spec knarrv1.ClusterUpgradeSpec) error {
	table := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, "TURN\tNODE\tROLE\tVERSION\tPLAN")
	var turn, agents int
	for _, member := range members {
		number, role, plan := "-", "agent", "upgrade"
		if member.Server {
			role = "server"
		}
		switch {
		case !member.Chosen:
			plan = "leave: it is not selected"
		case !member.Needs(spec.Version):
			plan = "leave: it is not older"
		case member.Off:
			plan = "upgrade when it returns"
		default:
			if member.Server || agents%spec.MaxUnavailable == 0 {
				turn++
			}
			if !member.Server {
				agents++
			}
			number = fmt.Sprint(turn)
			if spec.Drain {
				plan = "drain and upgrade"
			}
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", number, member.Name, role, logging.OneLine(member.Version), plan)
	}
	return table.Flush()
}

// follow prints each change of an upgrade, until there is nothing more to wait for.
func follow(
	ctx context.Context, out io.Writer, submitted *knarrv1.ClusterUpgrade, get func() (*knarrv1.ClusterUpgrade, error),
) error {
	shown := map[string]string{}
	show := func(topic, line string) {
		if line != shown[topic] && line != "" {
			fmt.Fprintln(out, time.Now().Format(time.TimeOnly), logging.OneLine(line))
		}
		shown[topic] = line
	}
	for retry.Pause(ctx, lookInterval) {
		upgrade, err := get()
		// An API that is starting may not know the kind yet.
		deleted := apierrors.IsNotFound(err) && !apierrors.IsUnexpectedServerError(err)
		switch {
		case err != nil && !deleted:
			show("", "waiting for this server's API")
			continue
		case deleted || upgrade.UID != submitted.UID:
			return errors.New("the ClusterUpgrade has been deleted, so no more nodes are upgraded")
		case upgrade.Spec.Version != submitted.Spec.Version:
			return errors.New("an upgrade to " + upgrade.Spec.Version + " has taken the place of this one")
		}
		show("", "")
		if upgrade.Status.ObservedGeneration != upgrade.Generation {
			continue
		}
		for _, node := range upgrade.Status.Nodes {
			show(node.Name, describe(node))
		}
		switch reason, message := rollout.State(upgrade); reason {
		case knarrv1.UpgradeComplete, knarrv1.UpgradeNodesOff:
			fmt.Fprintln(out, logging.OneLine(message))
			return nil
		case knarrv1.UpgradeStopped:
			return errors.New(logging.OneLine(message) + "\nOnce that is cured, run this command again")
		}
	}
	return context.Cause(ctx)
}

func describe(node knarrv1.NodeUpgrade) string {
	switch {
	case node.Phase == knarrv1.PhaseDone:
		return fmt.Sprintf("%s: %s: it runs %s", node.Name, node.Phase, node.Version)
	case node.Message != "":
		return fmt.Sprintf("%s: %s: %s", node.Name, node.Phase, node.Message)
	case node.Phase == knarrv1.PhasePending:
		return ""
	}
	return fmt.Sprintf("%s: %s", node.Name, node.Phase)
}
