package composestart

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/kubernetes"

	"knarr/internal/base/retry"
	"knarr/internal/protocol/composehelper"
)

const (
	requestTimeout = 10 * time.Second
	// The longer a wait lasts, the less often it asks.
	fastestPoll, slowestPoll = 500 * time.Millisecond, 10 * time.Second
	// optionalWait is how long a dependency with required: false may take.
	optionalWait = 2 * time.Minute
)

var errFailed = errors.New("its Job has failed: change the service, or delete the Job to run it again")

type waiter struct {
	composehelper.Wait
	client    kubernetes.Interface
	namespace string
}

// run outlasts every error, since a container that exits is restarted ever more slowly.
func (w waiter) run(ctx context.Context, out io.Writer) error {
	start, said := time.Now(), ""
	for {
		err := w.check(ctx)
		switch {
		case err == nil:
			return nil
		case w.Optional && (errors.Is(err, errFailed) || time.Since(start) > optionalWait):
			fmt.Fprintf(out, "starting without %s, which is optional: %v\n", w.Container, err)
			return nil
		case err.Error() != said:
			said = err.Error()
			fmt.Fprintf(out, "waiting until %s is %s: %s\n", w.Container, w.Condition, said)
		}
		if !retry.Pause(ctx, min(max(time.Since(start)/20, fastestPoll), slowestPoll)) {
			return ctx.Err()
		}
	}
}

// check returns why the condition does not hold, or nil.
func (w waiter) check(ctx context.Context) error {
	if !w.IsJob {
		deployment, err := w.client.AppsV1().Deployments(w.namespace).Get(ctx, w.Workload, metav1.GetOptions{})
		if err != nil {
			return err
		}
		return w.checkPods(ctx, deployment.Spec.Template)
	}
	job, err := w.client.BatchV1().Jobs(w.namespace).Get(ctx, w.Workload, metav1.GetOptions{})
	if err != nil {
		return err
	}
	has := func(kind batchv1.JobConditionType) bool {
		return slices.ContainsFunc(job.Status.Conditions, func(c batchv1.JobCondition) bool {
			return c.Type == kind && c.Status == corev1.ConditionTrue
		})
	}
	switch {
	case has(batchv1.JobComplete):
		return nil
	case has(batchv1.JobFailed):
		return errFailed
	case w.Condition == composehelper.Completed:
		return errors.New("its Job has not completed")
	}
	return w.checkPods(ctx, job.Spec.Template)
}

// checkPods looks only at the pods of the present version, which one of the template's labels names.
func (w waiter) checkPods(ctx context.Context, template corev1.PodTemplateSpec) error {
	selected := metav1.ListOptions{LabelSelector: labels.Set(template.Labels).String()}
	pods, err := w.client.CoreV1().Pods(w.namespace).List(ctx, selected)
	if err != nil {
		return err
	}
	for _, pod := range pods.Items {
		statuses := slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
		if pod.DeletionTimestamp == nil && slices.ContainsFunc(statuses, w.isMetBy) {
			return nil
		}
	}
	return errors.New("none of its pods is there yet")
}

func (w waiter) isMetBy(container corev1.ContainerStatus) bool {
	ended := container.State.Terminated
	switch {
	case container.Name != w.Container:
		return false
	case w.Condition == composehelper.Healthy:
		return container.Ready
	case w.Condition == composehelper.Completed:
		return ended != nil && ended.ExitCode == 0
	}
	// A container that crashes for want of this pod has started too.
	return container.State.Running != nil || ended != nil || container.RestartCount > 0
}
