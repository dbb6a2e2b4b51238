package lab

import (
	"context"
	"fmt"
	"net"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
)

// Pod is a pod of the toolbox image, as last seen.
type Pod struct {
	*corev1.Pod

	server *Host
	client *kubernetes.Clientset
}

// PodOption changes a pod before it is created. Any func(*corev1.Pod) will do.
type PodOption func(*corev1.Pod)

// OnNode binds the pod to a node, bypassing the scheduler.
func OnNode(name string) PodOption { return func(p *corev1.Pod) { p.Spec.NodeName = name } }

// InNamespace puts the pod in an existing namespace.
func InNamespace(name string) PodOption { return func(p *corev1.Pod) { p.Namespace = name } }

// Label adds a label.
func Label(key, value string) PodOption {
	return func(p *corev1.Pod) { metav1.SetMetaDataLabel(&p.ObjectMeta, key, value) }
}

// HostNetwork runs the pod in its node's network.
func HostNetwork() PodOption { return func(p *corev1.Pod) { p.Spec.HostNetwork = true } }

// PodCommand replaces the toolbox's web server.
func PodCommand(args ...string) PodOption {
	return func(p *corev1.Pod) { p.Spec.Containers[0].Command = args }
}

// RunPod is CreatePod followed by WaitReady.
func (h *Host) RunPod(name string, options ...PodOption) *Pod {
	h.t.Helper()
	return h.CreatePod(name, options...).WaitReady()
}

// CreatePod creates a toolbox pod through the server on this host.
func (h *Host) CreatePod(name string, options ...PodOption) *Pod {
	h.t.Helper()
	wanted := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: metav1.NamespaceDefault},
		Spec: corev1.PodSpec{
			TerminationGracePeriodSeconds: new(int64(0)),
			Containers: []corev1.Container{
				{Name: "toolbox", Image: ToolboxImage, ImagePullPolicy: corev1.PullNever},
			},
		},
	}
	for _, option := range options {
		option(wanted)
	}
	p := &Pod{server: h, client: h.Client()}
	ctx, cancel := context.WithTimeout(context.Background(), patience())
	defer cancel()
	must(h.t, "create pod "+name, poll(patience(), func() (err error) {
		p.Pod, err = p.client.CoreV1().Pods(wanted.Namespace).Create(ctx, wanted, metav1.CreateOptions{})
		// A new namespace gets its service account a moment later.
		if err == nil || apierrors.IsForbidden(err) && strings.Contains(err.Error(), "service account") {
			return err
		}
		return hopeless{err}
	}))
	return p
}

// For returns the same pod reporting to another test, such as a subtest.
func (p *Pod) For(t T) *Pod {
	return &Pod{Pod: p.Pod, server: p.server.For(t), client: p.client}
}

// Refresh reads the pod again.
func (p *Pod) Refresh() error {
	ctx, cancel := context.WithTimeout(context.Background(), patience())
	defer cancel()
	current, err := p.client.CoreV1().Pods(p.Namespace).Get(ctx, p.Name, metav1.GetOptions{})
	if err == nil {
		p.Pod = current
	}
	return err
}

// WaitReady waits until the pod is ready and has an address. There is no probe,
// so make the first request to it in Eventually. It returns the pod, for chaining.
func (p *Pod) WaitReady() *Pod {
	p.server.t.Helper()
	Eventually(p.server.t, "pod "+p.Name+" to be ready", func() error {
		if err := p.Refresh(); err != nil {
			return err
		}
		for _, c := range p.Status.Conditions {
			if c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue && p.IP() != "" {
				return nil
			}
		}
		err := fmt.Errorf("it is %s", podState(p.Pod))
		if p.Status.Phase == corev1.PodFailed || p.Status.Phase == corev1.PodSucceeded {
			return hopeless{err}
		}
		return err
	})
	return p
}

// podState gives the phase and whatever holds the pod up.
func podState(pod *corev1.Pod) string {
	parts := []string{strings.TrimSpace(string(pod.Status.Phase) + " " + pod.Status.Message)}
	for _, c := range pod.Status.Conditions {
		if c.Status != corev1.ConditionTrue && c.Message != "" {
			parts = append(parts, c.Message)
		}
	}
	for _, c := range pod.Status.ContainerStatuses {
		if waiting := c.State.Waiting; waiting != nil {
			parts = append(parts, strings.TrimSpace(c.Name+": "+waiting.Reason+" "+waiting.Message))
		}
	}
	return strings.Join(parts, "; ")
}

// IP is the pod's first address.
func (p *Pod) IP() string { return p.Status.PodIP }

// URL is the address of a path on the pod's web server.
func (p *Pod) URL(path string) string {
	return "http://" + net.JoinHostPort(p.IP(), ToolboxPort) + path
}

// Delete deletes the pod.
func (p *Pod) Delete() {
	p.server.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), patience())
	defer cancel()
	must(p.server.t, "delete pod "+p.Name, p.client.CoreV1().Pods(p.Namespace).Delete(ctx, p.Name, metav1.DeleteOptions{}))
}
