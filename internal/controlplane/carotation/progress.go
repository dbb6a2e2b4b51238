package carotation

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"knarr/internal/base/args"
	"knarr/internal/store/vault"
)

const maxNames = 10

// Progress says what a stage waits for. Nodes count only once no server does.
type Progress struct {
	Stage   vault.CAStage
	Servers []string
	// Off are the nodes that do not report, and Nodes the rest.
	Off, Nodes []string
	// GraceEnds is set once nothing else is waited for in CAReissue.
	GraceEnds time.Time
}

func progressOf(r vault.Rotation, serverNames []string, nodes []*corev1.Node) Progress {
	p := Progress{Stage: r.Step.Stage()}
	p.Servers = slices.DeleteFunc(slices.Clone(serverNames), func(name string) bool {
		return slices.Contains(r.Loaded, name)
	})
	for _, node := range lagging(nodes, r.Step) {
		switch {
		case !isOn(node) && (len(p.Servers) == 0 || slices.Contains(serverNames, node.Name)):
			p.Off = append(p.Off, node.Name)
		case len(p.Servers) == 0:
			p.Nodes = append(p.Nodes, node.Name)
		}
	}
	if !r.Reissued.IsZero() {
		p.GraceEnds = r.Reissued.Add(r.Grace)
	}
	return p
}

// Survey asks the API how far a rotation is.
func Survey(ctx context.Context, client kubernetes.Interface, r vault.Rotation, serverNames []string) (Progress, error) {
	list, err := client.CoreV1().Nodes().List(ctx, metav1.ListOptions{ResourceVersion: "0"})
	if err != nil {
		return Progress{}, err
	}
	var nodes []*corev1.Node
	for i := range list.Items {
		nodes = append(nodes, &list.Items[i])
	}
	return progressOf(r, serverNames, nodes), nil
}

func (p Progress) awaitsHosts() bool { return len(p.Servers)+len(p.Off)+len(p.Nodes) > 0 }

func (p Progress) String() string {
	var awaited []string
	for _, group := range []struct {
		format string
		names  []string
	}{{"the servers %s", p.Servers}, {"the nodes %s", p.Nodes}, {"these to be started or deleted: %s", p.Off}} {
		names := args.Abridged(slices.Sorted(slices.Values(group.names)), maxNames)
		if len(names) > 0 {
			awaited = append(awaited, fmt.Sprintf(group.format, strings.Join(names, ", ")))
		}
	}
	switch {
	case len(awaited) > 0:
		return fmt.Sprintf("%s, waiting for %s", p.Stage, strings.Join(awaited, "; and for "))
	case !p.GraceEnds.IsZero():
		return fmt.Sprintf("%s, on all nodes; the old CAs stay trusted until %s", p.Stage, p.GraceEnds.Format(time.RFC3339))
	}
	return fmt.Sprintf("%s, on all nodes", p.Stage)
}
