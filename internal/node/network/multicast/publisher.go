package multicast

import (
	"context"
	"encoding/json"
	"log/slog"
	"sync/atomic"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"knarr/internal/base/atomicfile"
	"knarr/internal/base/kubeclient"
	"knarr/internal/base/retry"
	"knarr/internal/base/wakeup"
)

// A pod that keeps joining and leaving must not flood the datastore.
const writesPerSecond, writeBurst = 1, 5

// publisher keeps the notice on the Node. It has a loop of its own, so that IGMP goes on while the API is away.
type publisher struct {
	client  kubernetes.Interface
	node    string
	wanted  atomic.Pointer[string]
	changed wakeup.Signal
}

func newPublisher(client kubernetes.Interface, node string) *publisher {
	return &publisher{client: client, node: node, changed: wakeup.New()}
}

func (p *publisher) set(n notice) {
	text, _ := json.Marshal(n) // addresses can always be encoded
	p.wanted.Store(new(string(text)))
	p.changed.Raise()
}

func (p *publisher) run(ctx context.Context, log *slog.Logger, nodes cache.Store, usedMark string) {
	if err := atomicfile.Write(usedMark, nil, 0o600); err != nil {
		log.Warn("cannot note that multicast is on: " + err.Error())
	}
	limit := rate.NewLimiter(writesPerSecond, writeBurst)
	for p.changed.Await(ctx) {
		// This fails only when ctx ends.
		_ = retry.Until(ctx, log, "the other nodes to learn of this one's groups", func() error {
			own, found, _ := nodes.GetByKey(p.node)
			if !found || own.(*corev1.Node).Annotations[noticeAnnotation] == *p.wanted.Load() {
				return nil
			}
			if err := limit.Wait(ctx); err != nil {
				return err
			}
			return p.patch(ctx, p.wanted.Load())
		})
	}
}

func (p *publisher) withdraw(ctx context.Context, log *slog.Logger, usedMark string) {
	// This fails only when ctx ends.
	_ = retry.Until(ctx, log, "this node's groups to be withdrawn", func() error {
		if err := kubeclient.IgnoreNotFound(p.patch(ctx, nil)); err != nil {
			return err
		}
		return atomicfile.Remove(usedMark)
	})
}

// patch removes the annotation if text is nil.
func (p *publisher) patch(ctx context.Context, text *string) error {
	return kubeclient.AnnotateNode(ctx, p.client, p.node, kubeclient.Annotations{noticeAnnotation: text})
}
