package child

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"

	"knarr/internal/base/kubeclient"
	"knarr/internal/base/retry"
	"knarr/internal/daemon/supervisor"
	"knarr/internal/host/runstate"
	"knarr/internal/node/daemonargs"
	"knarr/internal/node/enroll"
	"knarr/internal/node/podtokens"
	"knarr/internal/protocol/join"
	"knarr/internal/store/vault"
)

// wantedStep is empty unless the servers wait for this node to take a step of the CAs' rotation.
func (n *ownNode) wantedStep() string {
	node, err := n.lister.Get(n.name)
	if err != nil || node.Annotations[join.CAWantedAnnotation] == node.Annotations[join.CALoadedAnnotation] {
		return ""
	}
	return node.Annotations[join.CAWantedAnnotation]
}

// watchForNewCAs starts nothing until the servers ask.
func (p *process) watchForNewCAs(components *group, own *ownNode) error {
	start := sync.OnceFunc(func() {
		components.start("ca-rotation", func(ctx context.Context) error {
			return kubeclient.Reconcile(ctx, p.log, "the rotation of the CAs",
				func() error { return p.takeCAStep(ctx, own) }, own.source)
		})
	})
	return kubeclient.OnChange(own.source, func() {
		if own.wantedStep() != "" && components.ctx.Err() == nil {
			start()
		}
	})
}

// takeCAStep restarts the node once, which also empties the kubelet's cache of tokens, and then reports.
func (p *process) takeCAStep(ctx context.Context, own *ownNode) error {
	wanted := own.wantedStep()
	step, notOne := strconv.Atoi(wanted)
	if notOne != nil || step < 1 {
		return nil
	}
	trust := enroll.SavedTrust(&p.Node)
	if trust.Step < step || runstate.CAStep.Value() != wanted {
		return p.restartForCAs(ctx, step)
	}
	if pods := podtokens.SignedBy(daemonargs.KubeletRoot(&p.Node.AgentConfig), trust.RetiredKeys); len(pods) > 0 {
		return fmt.Errorf("the kubelet has not renewed the tokens of these pods; delete any that is stuck: %.500s",
			strings.Join(pods, ", "))
	}
	return kubeclient.AnnotateNode(ctx, own.client, own.name, kubeclient.Annotations{join.CALoadedAnnotation: &wanted})
}

func (p *process) restartForCAs(ctx context.Context, step int) error {
	if err := p.enrolled.FetchCertificates(ctx); err != nil {
		// Even a refusal is no reason to stop the node here: its membership deals with those.
		return errors.New(err.Error())
	}
	if enroll.SavedTrust(&p.Node).Step < step {
		return errors.New("the server has not sent the CAs that the Node's " + join.CAWantedAnnotation + " asks for")
	}
	if err := runstate.CAStep.Set(strconv.Itoa(step)); err != nil {
		return err
	}
	return retry.Permanent(supervisor.Reload{Reason: rotationReason(vault.Step(step))})
}
