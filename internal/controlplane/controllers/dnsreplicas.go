package controllers

import (
	"context"
	"log/slog"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	applyappsv1 "k8s.io/client-go/applyconfigurations/apps/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	scheduling "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"

	"knarr/internal/base/kubeclient"
)

const (
	// coreDNSName is the name of CoreDNS's Deployment and of its ConfigMap.
	coreDNSName = "coredns"
	// perNodeAnnotation is "true" on a Deployment that is to be scaled.
	perNodeAnnotation = "knarr.io/replica-per-node"
	fieldManager      = "dns-replicas"
)

// ScaleDNS scales CoreDNS's Deployment until ctx ends. It is no DaemonSet because
// users' patches, scripts and habits name the Deployment.
func ScaleDNS(
	ctx context.Context, log *slog.Logger, client kubernetes.Interface, shared informers.SharedInformerFactory,
) error {
	own := informers.NewSharedInformerFactoryWithOptions(client, 0,
		informers.WithNamespace(metav1.NamespaceSystem), kubeclient.OnlyLabelled("k8s-app=kube-dns"))
	nodes, pods, deployments := shared.Core().V1().Nodes(), own.Core().V1().Pods(), own.Apps().V1().Deployments()
	sources := []cache.SharedInformer{nodes.Informer(), pods.Informer(), deployments.Informer()}
	shared.Start(ctx.Done())
	own.Start(ctx.Done())
	return kubeclient.Reconcile(ctx, log, "the scaling of CoreDNS", func() error {
		deployment, err := deployments.Lister().Deployments(metav1.NamespaceSystem).Get(coreDNSName)
		if apierrors.IsNotFound(err) {
			return nil
		}
		if err != nil || deployment.Annotations[perNodeAnnotation] != "true" {
			return err
		}
		allNodes, err := nodes.Lister().List(labels.Everything())
		if err != nil {
			return err
		}
		allPods, err := pods.Lister().List(labels.Everything())
		if err != nil {
			return err
		}
		return scale(ctx, client, deployment, wanted(deployment.Spec.Template.Spec, allNodes, allPods))
	}, sources...)
}

// scale leaves alone a count that someone else has chosen: the API answers with
// a conflict. A count of 1 is the API's default, and so nobody's choice.
func scale(ctx context.Context, client kubernetes.Interface, deployment *appsv1.Deployment, replicas int32) error {
	current := *deployment.Spec.Replicas
	// The API records no owner for a Scale of 0, so there would be no conflict.
	if current == replicas || current == 0 {
		return nil
	}
	change := applyappsv1.Deployment(deployment.Name, deployment.Namespace).
		WithResourceVersion(deployment.ResourceVersion).
		WithSpec(applyappsv1.DeploymentSpec().WithReplicas(replicas))
	options := metav1.ApplyOptions{FieldManager: fieldManager, Force: current == 1}
	_, err := client.AppsV1().Deployments(deployment.Namespace).Apply(ctx, change, options)
	if apierrors.IsConflict(err) {
		return nil
	}
	return err
}

// wanted counts the nodes that can take a pod or still have one. Scaling down
// before a cordoned or dead node's pod has gone could remove another node's.
func wanted(spec corev1.PodSpec, nodes []*corev1.Node, pods []*corev1.Pod) int32 {
	names := map[string]bool{}
	for _, node := range nodes {
		if fits(spec, node) {
			names[node.Name] = true
		}
	}
	for _, pod := range pods {
		if pod.Spec.NodeName != "" && pod.DeletionTimestamp == nil && !kubeclient.PodHasEnded(pod) {
			names[pod.Spec.NodeName] = true
		}
	}
	return int32(max(len(names), 1))
}

func fits(spec corev1.PodSpec, node *corev1.Node) bool {
	ready := kubeclient.NodeReadiness(node) == corev1.ConditionTrue
	// The API has checked the selectors.
	selected, _ := nodeaffinity.GetRequiredNodeAffinity(&corev1.Pod{Spec: spec}).Match(node)
	_, tainted := scheduling.FindMatchingUntoleratedTaint(klog.Background(), node.Spec.Taints, spec.Tolerations,
		func(taint *corev1.Taint) bool { return taint.Effect != corev1.TaintEffectPreferNoSchedule }, true)
	return ready && selected && !tainted && !node.Spec.Unschedulable
}
