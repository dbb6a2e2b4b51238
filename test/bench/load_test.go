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
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
	"k8s.io/kubectl/pkg/util/podutils"

	"knarr/test/lab"
)

const writers = 16

func toolboxPod(app string) corev1.PodTemplateSpec {
	return corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"app": app}},
		Spec: corev1.PodSpec{
			Containers: []corev1.Container{
				{Name: "toolbox", Image: lab.ToolboxImage, ImagePullPolicy: corev1.PullNever},
			},
		},
	}
}

// runPods creates pods as soon as the API takes them, and returns when all are
// ready. With no node given, the scheduler places them.
func runPods(t testing.TB, client kubernetes.Interface, app string, count int, node string) {
	template := toolboxPod(app)
	template.Spec.NodeName = node
	for i := range count {
		template.Name = fmt.Sprint(app, "-", i)
		await(t, "the API to take a pod", func() error {
			wanted := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
			_, err := client.CoreV1().Pods("default").Create(t.Context(), wanted, metav1.CreateOptions{})
			return err
		})
	}
	awaitPods(t, client, app, count)
}

func awaitPods(t testing.TB, client kubernetes.Interface, app string, count int) {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	narrow := func(options *metav1.ListOptions) { options.LabelSelector = "app=" + app }
	source := cache.NewFilteredListWatchFromClient(client.CoreV1().RESTClient(), "pods", "default", narrow)
	ready := map[string]bool{}
	_, err := watchtools.UntilWithSync(ctx, source, &corev1.Pod{}, nil, func(event watch.Event) (bool, error) {
		if pod, is := event.Object.(*corev1.Pod); is && podutils.IsPodReady(pod) {
			ready[pod.Name] = true
		}
		return len(ready) == count, nil
	})
	if err != nil {
		t.Fatalf("%d of %d pods are ready: %v", len(ready), count, err)
	}
}

// inParallel makes count calls from several writers, and returns their sorted times.
func inParallel(t testing.TB, count int, call func(number int) error) []time.Duration {
	times, failures := make([]time.Duration, count), make([]error, writers)
	var taken atomic.Int64
	var running sync.WaitGroup
	for writer := range writers {
		running.Go(func() {
			for failures[writer] == nil {
				number := int(taken.Add(1)) - 1
				if number >= count {
					return
				}
				began := time.Now()
				failures[writer] = call(number)
				times[number] = time.Since(began)
			}
		})
	}
	running.Wait()
	must(t, errors.Join(failures...))
	slices.Sort(times)
	return times
}

// unthrottled is a client with no rate limit of its own.
func unthrottled(server *lab.Host) kubernetes.Interface {
	config := server.RESTConfig()
	config.QPS = -1
	return kubernetes.NewForConfigOrDie(config)
}

// impatient gives up on a server that thrashes.
func impatient(server *lab.Host) *rest.Config {
	config := server.RESTConfig()
	config.Timeout = lab.Patience
	return config
}

// createConfigMaps makes them with 1 KiB each, and returns the sorted times of the calls.
func createConfigMaps(t testing.TB, client kubernetes.Interface, app string, count int) []time.Duration {
	data, labels := map[string]string{"text": strings.Repeat("x", 1024)}, map[string]string{"app": app}
	return inParallel(t, count, func(number int) error {
		meta := metav1.ObjectMeta{Name: fmt.Sprint(app, "-", number), Labels: labels}
		wanted := &corev1.ConfigMap{ObjectMeta: meta, Data: data}
		_, err := client.CoreV1().ConfigMaps("default").Create(t.Context(), wanted, metav1.CreateOptions{})
		return err
	})
}

// deleteApp returns when its ConfigMaps and pods are gone.
func deleteApp(t testing.TB, client kubernetes.Interface, app string) {
	configMaps, pods := client.CoreV1().ConfigMaps("default"), client.CoreV1().Pods("default")
	its := metav1.ListOptions{LabelSelector: "app=" + app}
	must(t, configMaps.DeleteCollection(t.Context(), metav1.DeleteOptions{}, its))
	must(t, pods.DeleteCollection(t.Context(), metav1.DeleteOptions{}, its))
	awaitEvery(t, time.Second, "the pods to go", func() error {
		left, err := pods.List(t.Context(), its)
		if err == nil && len(left.Items) > 0 {
			err = fmt.Errorf("%d are left", len(left.Items))
		}
		return err
	})
}

func addOnsAreReady(t testing.TB, client kubernetes.Interface) error {
	all, err := client.AppsV1().Deployments("kube-system").List(t.Context(), metav1.ListOptions{})
	if err != nil {
		return err
	}
	for _, d := range all.Items {
		if d.Status.ReadyReplicas < *d.Spec.Replicas {
			return fmt.Errorf("the add-on %s is not ready", d.Name)
		}
	}
	return nil
}

func awaitReadyNodes(t testing.TB, client kubernetes.Interface, count int) {
	awaitEvery(t, time.Second, "the nodes", func() error {
		nodes, err := client.CoreV1().Nodes().List(t.Context(), metav1.ListOptions{})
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
