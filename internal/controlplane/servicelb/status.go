package servicelb

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/record"

	"knarr/internal/base/args"
	"knarr/internal/base/kubeclient"
	"knarr/internal/protocol/balanced"
)

type writer struct {
	client kubernetes.Interface
	events record.EventRecorder
}

func (w writer) write(ctx context.Context, a assignment) error {
	service := a.service.DeepCopy()
	var ports []corev1.PortStatus
	for _, port := range service.Spec.Ports {
		ports = append(ports, corev1.PortStatus{Port: port.Port, Protocol: port.Protocol})
	}
	var ingress []corev1.LoadBalancerIngress
	for _, address := range a.addresses {
		ingress = append(ingress, corev1.LoadBalancerIngress{
			IP: address.String(), IPMode: new(corev1.LoadBalancerIPModeVIP), Ports: ports,
		})
	}
	service.Status.LoadBalancer.Ingress = ingress

	// The reasons are k3s's.
	severity := corev1.EventTypeNormal
	condition := metav1.Condition{
		Type: balanced.Condition, Status: metav1.ConditionTrue,
		Reason: "UpdatedLoadBalancer", Message: "It answers on " + args.List(a.addresses),
	}
	if len(ingress) == 0 {
		severity = corev1.EventTypeWarning
		condition.Status, condition.Reason = metav1.ConditionFalse, "UnAvailableLoadBalancer"
		condition.Message = "It has no address: " + a.explanation()
	} else if len(a.obstacles) > 0 {
		severity, condition.Message = corev1.EventTypeWarning, condition.Message+" only: "+a.explanation()
	}
	if a.unchecked > 0 && a.unchecked == len(a.obstacles) {
		// Every new Service waits a moment for the nodes.
		severity = corev1.EventTypeNormal
	}
	meta.SetStatusCondition(&service.Status.Conditions, condition)
	if equality.Semantic.DeepEqual(service.Status, a.service.Status) {
		return nil
	}
	_, err := w.client.CoreV1().Services(service.Namespace).UpdateStatus(ctx, service, metav1.UpdateOptions{})
	if err == nil {
		w.events.Event(service, severity, condition.Reason, condition.Message)
	}
	return err
}

func (w writer) withdraw(ctx context.Context, service *corev1.Service) error {
	service = service.DeepCopy()
	service.Status.LoadBalancer = corev1.LoadBalancerStatus{}
	meta.RemoveStatusCondition(&service.Status.Conditions, balanced.Condition)
	_, err := w.client.CoreV1().Services(service.Namespace).UpdateStatus(ctx, service, metav1.UpdateOptions{})
	return kubeclient.IgnoreNotFound(err)
}

// withdrawAll keeps kube-proxy from forwarding addresses that nobody looks after.
func (w writer) withdrawAll(ctx context.Context) error {
	all, err := w.client.CoreV1().Services(metav1.NamespaceAll).
		List(ctx, metav1.ListOptions{FieldSelector: "spec.type=LoadBalancer"})
	if err != nil {
		return err
	}
	for _, service := range all.Items {
		if balanced.IsMarked(&service) {
			err = errors.Join(err, w.withdraw(ctx, &service))
		}
	}
	return err
}
