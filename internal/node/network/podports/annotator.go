package podports

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"slices"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"

	"knarr/internal/base/kubeclient"
	"knarr/internal/base/retry"
	"knarr/internal/base/wakeup"
	"knarr/pkg/daemons/config"
)

// settleTime lets the watch bring back one round of changes before the next, and slows a fight with another writer.
const settleTime = 100 * time.Millisecond

// mapping is one entry of the annotation, with the field names that Antrea has.
type mapping struct {
	PodPort  int             `json:"podPort"`
	NodeIP   netip.Addr      `json:"nodeIP"`
	NodePort int             `json:"nodePort"`
	Protocol string          `json:"protocol"`
	IPFamily corev1.IPFamily `json:"ipFamily"`
}

// report is the state that the API should show.
type report struct {
	pods     []*corev1.Pod
	leases   []lease
	problems []problem
}

// annotator tells the API. It has a loop of its own, so that a slow server never keeps a deleted pod's port open.
type annotator struct {
	log     *slog.Logger
	client  kubernetes.Interface
	agent   *config.Agent
	latest  atomic.Pointer[report]
	changed wakeup.Signal
}

func newAnnotator(log *slog.Logger, client kubernetes.Interface, agent *config.Agent) *annotator {
	return &annotator{log: log, client: client, agent: agent, changed: wakeup.New()}
}

func (a *annotator) set(r report) {
	a.latest.Store(&r)
	a.changed.Raise()
}

func (a *annotator) run(ctx context.Context) {
	source := corev1.EventSource{Component: "node-port-local", Host: a.agent.NodeName}
	events := kubeclient.EventsFor(ctx, a.client, scheme.Scheme, source)
	var told sets.Set[problem]
	for a.changed.Await(ctx) {
		// This fails only when ctx ends.
		_ = retry.Until(ctx, a.log, "the pods' node ports to be published", func() error {
			current := a.latest.Load()
			for _, p := range current.problems {
				if !told.Has(p) {
					a.log.Warn(fmt.Sprintf("pod %s: %s", p.pod, p.message))
					events.Event(&corev1.ObjectReference{
						APIVersion: "v1", Kind: "Pod", Namespace: p.pod.Namespace, Name: p.pod.Name, UID: p.uid,
					}, corev1.EventTypeWarning, p.reason, p.message)
				}
			}
			told = sets.New(current.problems...)
			return a.annotateAll(ctx, current.pods, current.leases)
		})
		retry.Pause(ctx, settleTime)
	}
}

// annotateAll also removes the annotations from pods that have no port, whoever wrote them.
func (a *annotator) annotateAll(ctx context.Context, pods []*corev1.Pod, leases []lease) (err error) {
	mappings := mappingsOf(leases, a.agent.NodeIPs)
	for _, pod := range pods {
		err = errors.Join(err, a.annotate(ctx, pod, mappings[pod.UID]))
	}
	return err
}

func mappingsOf(leases []lease, nodeIPs []netip.Addr) map[types.UID][]mapping {
	mappings := map[types.UID][]mapping{}
	for _, one := range leases {
		for _, nodeIP := range nodeIPs {
			if family := familyOf(nodeIP); slices.Contains(one.Families, family) {
				mappings[one.UID] = append(mappings[one.UID], mapping{one.PodPort, nodeIP, one.NodePort, one.Protocol, family})
			}
		}
	}
	return mappings
}

func (a *annotator) annotate(ctx context.Context, pod *corev1.Pod, mappings []mapping) error {
	var text string
	if len(mappings) > 0 {
		list, _ := json.Marshal(mappings) // these types can always be encoded
		text = string(list)
	}
	if pod.Annotations[ownAnnotation] == text && pod.Annotations[antreaPortsAnnotation] == text {
		return nil
	}
	value := kubeclient.UnlessEmpty(text)
	err := kubeclient.AnnotatePod(ctx, a.client, nameOf(pod), pod.UID,
		kubeclient.Annotations{ownAnnotation: value, antreaPortsAnnotation: value})
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("annotate the pod %s: %w", nameOf(pod), err)
	}
	return nil
}

func (a *annotator) withdraw(ctx context.Context) error {
	list, err := a.client.CoreV1().Pods("").List(ctx, metav1.ListOptions{FieldSelector: onNode(a.agent.NodeName)})
	if err != nil {
		return err
	}
	for i := range list.Items {
		err = errors.Join(err, a.annotate(ctx, &list.Items[i], nil))
	}
	return err
}
