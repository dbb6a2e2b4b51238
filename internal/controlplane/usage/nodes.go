package usage

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/warning"
	listers "k8s.io/client-go/listers/core/v1"
	"k8s.io/metrics/pkg/apis/metrics"
)

var errNoRate = errors.New("its kubelet has not taken two samples yet")

// nodeStorage serves NodeMetrics.
type nodeStorage struct {
	nodes    listers.NodeLister
	kubelets *kubelets
}

func (nodeStorage) New() runtime.Object     { return &metrics.NodeMetrics{} }
func (nodeStorage) NewList() runtime.Object { return &metrics.NodeMetricsList{} }
func (nodeStorage) NamespaceScoped() bool   { return false }
func (nodeStorage) Destroy()                {}

// GetSingularName leaves it to clients, which then use the kind.
func (nodeStorage) GetSingularName() string { return "" }

func (s nodeStorage) Get(ctx context.Context, name string, _ *metav1.GetOptions) (runtime.Object, error) {
	node, err := s.nodes.Get(name)
	if err != nil {
		return nil, err
	}
	found := s.measure(ctx, []*corev1.Node{node})
	if len(found) == 0 {
		return nil, apierrors.NewNotFound(metrics.Resource("nodemetrics"), name)
	}
	return &found[0], nil
}

func (s nodeStorage) List(ctx context.Context, options *internalversion.ListOptions) (runtime.Object, error) {
	nodes, err := s.nodes.List(labels.Everything())
	if err != nil {
		return nil, err
	}
	return &metrics.NodeMetricsList{Items: s.measure(ctx, selected(nodes, options))}, nil
}

// measure leaves out a node that has no figures, and tells the client why.
func (s nodeStorage) measure(ctx context.Context, nodes []*corev1.Node) []metrics.NodeMetrics {
	var names []string
	for _, node := range nodes {
		names = append(names, node.Name)
	}
	results := s.kubelets.read(ctx, names)
	measured := []metrics.NodeMetrics{}
	for _, node := range nodes {
		found := results[node.Name]
		if found.node == nil {
			warning.AddWarning(ctx, "", fmt.Sprintf("the node %s has no figures: %v", node.Name, cmp.Or(found.err, errNoRate)))
			continue
		}
		measured = append(measured, metrics.NodeMetrics{
			ObjectMeta: metaOf(node), Usage: found.node.usage(),
			Timestamp: metav1.NewTime(found.node.at), Window: metav1.Duration{Duration: found.node.window},
		})
	}
	return measured
}

func (nodeStorage) ConvertToTable(_ context.Context, object, _ runtime.Object) (*metav1.Table, error) {
	var items []metrics.NodeMetrics
	switch object := object.(type) {
	case *metrics.NodeMetrics:
		items = append(items, *object)
	case *metrics.NodeMetricsList:
		items = object.Items
	}
	table := newTable()
	for _, item := range items {
		table.Rows = append(table.Rows, newRow(&item, item.Name, item.Usage, item.Window))
	}
	return table, nil
}
