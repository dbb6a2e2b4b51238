package controllers

import (
	"context"
	"log/slog"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	listers "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"

	"knarr/internal/base/kubeclient"
)

const hostsKey = "NodeHosts"

// PublishNodeHosts keeps the hosts file in CoreDNS's ConfigMap current until ctx ends.
func PublishNodeHosts(
	ctx context.Context, log *slog.Logger, client kubernetes.Interface, shared informers.SharedInformerFactory,
) error {
	nodes := shared.Core().V1().Nodes()
	own := informers.NewSharedInformerFactoryWithOptions(client, 0,
		informers.WithNamespace(metav1.NamespaceSystem), kubeclient.OnlyNamed(coreDNSName))
	configMaps := own.Core().V1().ConfigMaps()
	sources := []cache.SharedInformer{nodes.Informer(), configMaps.Informer()}
	shared.Start(ctx.Done())
	own.Start(ctx.Done())
	return kubeclient.Reconcile(ctx, log, "the update of CoreDNS's NodeHosts", func() error {
		return updateNodeHosts(ctx, client, nodes.Lister(), configMaps.Lister())
	}, sources...)
}

func updateNodeHosts(
	ctx context.Context, client kubernetes.Interface, nodes listers.NodeLister, configMaps listers.ConfigMapLister,
) error {
	found, err := configMaps.List(labels.Everything())
	if err != nil || len(found) == 0 {
		return err
	}
	all, err := nodes.List(labels.Everything())
	if err != nil {
		return err
	}
	hosts := hostsFile(all)
	if found[0].Data[hostsKey] == hosts {
		return nil
	}
	updated := found[0].DeepCopy()
	if updated.Data == nil {
		updated.Data = map[string]string{}
	}
	updated.Data[hostsKey] = hosts
	_, err = client.CoreV1().ConfigMaps(updated.Namespace).Update(ctx, updated, metav1.UpdateOptions{})
	return err
}

func hostsFile(nodes []*corev1.Node) string {
	var lines []string
	for _, node := range nodes {
		for _, address := range node.Status.Addresses {
			// A node writes its own status, so its text is not trusted.
			addr, err := netip.ParseAddr(address.Address)
			if err == nil && addr.Zone() == "" && address.Type == corev1.NodeInternalIP {
				lines = append(lines, address.Address+" "+node.Name+"\n")
			}
		}
	}
	slices.Sort(lines)
	return strings.Join(lines, "")
}
