package netcheck

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/remotecommand"

	"knarr/internal/protocol/wire"
)

const measureTimeout = time.Minute

// probes drives probe pods through their kubelets, which needs no pod network.
type probes struct {
	api          *rest.Config
	client       kubernetes.Interface
	namespace    string
	startTimeout time.Duration
}

func probePod(nodeName string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "probe-"},
		Spec: corev1.PodSpec{
			NodeName: nodeName, ServiceAccountName: serviceAccount, RestartPolicy: corev1.RestartPolicyNever,
			Tolerations:           []corev1.Toleration{{Operator: corev1.TolerationOpExists}},
			ActiveDeadlineSeconds: new(int64(lifetime.Seconds())),
			// With any grace, a dead node's pod would keep the namespace for good.
			TerminationGracePeriodSeconds: new(int64(0)),
			Containers: []corev1.Container{{
				Name: "probe", Image: wire.Image, ImagePullPolicy: corev1.PullNever, Args: []string{wire.Serve},
				SecurityContext: &corev1.SecurityContext{
					AllowPrivilegeEscalation: new(false), ReadOnlyRootFilesystem: new(true),
					Capabilities:   &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
					SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
				},
			}},
		},
	}
}

func hostProbePod(nodeName string) *corev1.Pod {
	pod := probePod(nodeName)
	pod.Spec.HostNetwork = true
	container := &pod.Spec.Containers[0]
	container.Args = []string{wire.Idle}
	// For ping. Only root keeps a capability across exec.
	container.SecurityContext.RunAsUser = new(int64(0))
	container.SecurityContext.Capabilities.Add = []corev1.Capability{"NET_RAW"}
	return pod
}

// start creates a pod and waits until its program is at work.
func (p probes) start(ctx context.Context, pod *corev1.Pod) (*corev1.Pod, error) {
	limited, cancel := context.WithTimeout(ctx, p.startTimeout)
	defer cancel()
	pod, err := p.client.CoreV1().Pods(p.namespace).Create(limited, pod, metav1.CreateOptions{})
	if err != nil {
		return nil, err
	}
	running, err := p.awaitRunning(limited, pod)
	if err != nil && limited.Err() != nil {
		return nil, fmt.Errorf("not running after %s: %s", p.startTimeout, p.lastWarning(ctx, pod))
	}
	if err != nil {
		return nil, err
	}
	log, err := p.client.CoreV1().Pods(p.namespace).GetLogs(pod.Name, &corev1.PodLogOptions{Follow: true}).Stream(limited)
	if err != nil {
		return nil, fmt.Errorf("the server cannot read its log: %w", err)
	}
	defer log.Close()
	lines := bufio.NewScanner(log)
	if !lines.Scan() || lines.Text() != wire.Started {
		return nil, fmt.Errorf("its log begins with %q", lines.Text())
	}
	return running, nil
}

func (p probes) awaitRunning(ctx context.Context, pod *corev1.Pod) (*corev1.Pod, error) {
	changes, err := p.client.CoreV1().Pods(p.namespace).Watch(ctx, metav1.SingleObject(metav1.ObjectMeta{Name: pod.Name}))
	if err != nil {
		return nil, err
	}
	defer changes.Stop()
	for change := range changes.ResultChan() {
		pod, isPod := change.Object.(*corev1.Pod)
		if !isPod {
			break
		}
		switch status := pod.Status; {
		case status.Phase == corev1.PodRunning && len(status.PodIPs) > 0:
			return pod, nil
		case pod.DeletionTimestamp != nil:
			return nil, errors.New("it was deleted")
		case status.Phase == corev1.PodFailed:
			return nil, fmt.Errorf("it failed: %s", cmp.Or(status.Message, "its container exited"))
		}
		for _, container := range pod.Status.ContainerStatuses {
			if waiting := container.State.Waiting; waiting != nil && waiting.Reason == "ErrImageNeverPull" {
				return nil, fmt.Errorf("the node lacks the image %s, so its knarr is probably older", wire.Image)
			}
		}
	}
	return nil, errors.New("the server ended the watch on it")
}

func (p probes) lastWarning(ctx context.Context, pod *corev1.Pod) string {
	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	selector := fields.Set{"involvedObject.name": pod.Name, "type": corev1.EventTypeWarning}
	events, err := p.client.CoreV1().Events(p.namespace).List(ctx, metav1.ListOptions{FieldSelector: selector.String()})
	if err != nil || len(events.Items) == 0 {
		return "the kubelet gave no reason, so the node may be slow or may have just gone down"
	}
	return events.Items[len(events.Items)-1].Message
}

func (p probes) measure(ctx context.Context, pod string, plan wire.Plan) (results wire.Results, err error) {
	ctx, cancel := context.WithTimeout(ctx, measureTimeout)
	defer cancel()
	argument, err := json.Marshal(plan)
	if err != nil {
		return results, err
	}
	options := &corev1.PodExecOptions{
		Command: []string{wire.Program, wire.Measure, string(argument)}, Stdout: true, Stderr: true,
	}
	request := p.client.CoreV1().RESTClient().Post().Namespace(p.namespace).Resource("pods").Name(pod).
		SubResource("exec").VersionedParams(options, scheme.ParameterCodec)
	executor, err := remotecommand.NewSPDYExecutor(p.api, http.MethodPost, request.URL())
	if err != nil {
		return results, err
	}
	var stdout, stderr bytes.Buffer
	if err := executor.StreamWithContext(ctx, remotecommand.StreamOptions{Stdout: &stdout, Stderr: &stderr}); err != nil {
		if ctx.Err() != nil {
			// The streams may still be writing to the buffers.
			return results, fmt.Errorf("no results after %s", measureTimeout)
		}
		return results, errors.New(strings.TrimSpace(err.Error() + " " + stderr.String()))
	}
	err = json.Unmarshal(stdout.Bytes(), &results)
	return results, err
}

// heard returns the senders whose datagrams reached a probe, or nil if unknown.
func (p probes) heard(ctx context.Context, pod string) map[netip.Addr]bool {
	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	log, err := p.client.CoreV1().Pods(p.namespace).GetLogs(pod, &corev1.PodLogOptions{}).DoRaw(ctx)
	if err != nil {
		return nil
	}
	senders := map[netip.Addr]bool{}
	for line := range strings.SplitSeq(string(log), "\n") {
		if addr, err := netip.ParseAddr(strings.TrimPrefix(line, wire.Heard)); err == nil {
			senders[addr] = true
		}
	}
	return senders
}
