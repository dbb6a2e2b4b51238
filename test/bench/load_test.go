//go:build bench

package bench

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
	"k8s.io/kubectl/pkg/util/podutils"

	"knarr/test/lab"
)

const (
	writers = 16
	creates = 5000
)

func toolboxPod(app string) corev1.PodTemplateSpec {
	return corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"app": app}},
		Spec: corev1.PodSpec{
			Containers: []corev1.Container{{Name: "toolbox", Image: lab.ToolboxImage, ImagePullPolicy: corev1.PullNever}},
		},
	}
}

// runPods creates pods as soon as the API takes them, and returns when all are
// ready. With no node given, the scheduler places them.
func runPods(b *testing.B, client kubernetes.Interface, app string, count int, node string) {
	template := toolboxPod(app)
	template.Spec.NodeName = node
	for i := range count {
		template.Name = fmt.Sprint(app, "-", i)
		await(b, "the API to take a pod", func() error {
			_, err := client.CoreV1().Pods("default").Create(b.Context(), &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}, metav1.CreateOptions{})
			return err
		})
	}
	awaitPods(b, client, app, count)
}

func awaitPods(b *testing.B, client kubernetes.Interface, app string, count int) {
	ctx, cancel := context.WithTimeout(b.Context(), patience)
	defer cancel()
	source := cache.NewFilteredListWatchFromClient(client.CoreV1().RESTClient(), "pods", "default", func(options *metav1.ListOptions) {
		options.LabelSelector = "app=" + app
	})
	ready := map[string]bool{}
	_, err := watchtools.UntilWithSync(ctx, source, &corev1.Pod{}, nil, func(event watch.Event) (bool, error) {
		if pod, is := event.Object.(*corev1.Pod); is && podutils.IsPodReady(pod) {
			ready[pod.Name] = true
		}
		return len(ready) == count, nil
	})
	if err != nil {
		b.Fatalf("%d of %d pods are ready: %v", len(ready), count, err)
	}
}

// inParallel makes count calls from several writers, and returns their sorted times.
func inParallel(b *testing.B, count int, call func(number int) error) []time.Duration {
	times, failures := make([]time.Duration, count), make([]error, writers)
	var taken atomic.Int64
	var running sync.WaitGroup
	for writer := range writers {
		running.Go(func() {
			for number := int(taken.Add(1)) - 1; number < count && failures[writer] == nil; number = int(taken.Add(1)) - 1 {
				began := time.Now()
				failures[writer] = call(number)
				times[number] = time.Since(began)
			}
		})
	}
	running.Wait()
	must(b, errors.Join(failures...))
	slices.Sort(times)
	return times
}

// unthrottled is a client with no rate limit of its own.
func unthrottled(server *lab.Host) kubernetes.Interface {
	config := server.RESTConfig()
	config.QPS = -1
	return kubernetes.NewForConfigOrDie(config)
}

func createConfigMaps(b *testing.B, client kubernetes.Interface) (perSecond float64, p99 time.Duration) {
	data := map[string]string{"text": strings.Repeat("x", 1024)}
	began := time.Now()
	times := inParallel(b, creates, func(number int) error {
		wanted := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("load-", number)}, Data: data}
		_, err := client.CoreV1().ConfigMaps("default").Create(b.Context(), wanted, metav1.CreateOptions{})
		return err
	})
	return creates / time.Since(began).Seconds(), times[creates*99/100]
}

func awaitReadyNodes(b *testing.B, client kubernetes.Interface, count int) {
	awaitEvery(b, time.Second, "the nodes", func() error {
		nodes, err := client.CoreV1().Nodes().List(b.Context(), metav1.ListOptions{})
		if err != nil {
			return err
		}
		ready := slices.DeleteFunc(nodes.Items, func(node corev1.Node) bool {
			return !slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
				return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
			})
		})
		if len(ready) < count {
			return fmt.Errorf("%d of %d are ready", len(ready), count)
		}
		return nil
	})
}
