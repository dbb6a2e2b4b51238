//go:build bench

package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"knarr/test/lab"
)

const (
	podsPerNode = 10
	replicas    = 100
	simulated   = "kwok.x-k8s.io/node"

	scaleTime   = "Nodes and pods created to all Ready, s"
	scaleMemory = "Anonymous memory a minute later, MiB"
	scalePeak   = "Highest anonymous memory, MiB"
	scaleCPU    = "CPU time, s"
	scaleGC     = "Garbage collection, % of the control plane's CPU time"
	scaleTail   = "Highest p99 of a kind of mutating call, at most, s"
)

// BenchmarkScale gives a default server simulated nodes.
func BenchmarkScale(b *testing.B) {
	all, sizes := results{}, []int{100, 1000}
	for run := range runs(b) {
		for _, nodes := range sizes {
			b.Run(fmt.Sprintf("%d-nodes-%d", nodes, run+1), func(b *testing.B) {
				measureScale(b, nodes, all.recorder(b, fmt.Sprint(nodes)))
			})
		}
	}
	rows := [][]string{{fmt.Sprint("Runs: ", runs(b)), "100 nodes, 1,000 pods", "1,000 nodes, 10,000 pods", "Growth"}}
	for _, measure := range []string{scaleTime, scaleCPU, scaleMemory, scalePeak, scaleGC, scaleTail} {
		small, large := all["100"][measure], all["1000"][measure]
		if min(len(small), len(large)) < runs(b) {
			return
		}
		growth := fmt.Sprintf("%.1f times", large.median()/small.median())
		rows = append(rows, []string{measure, small.String(), large.String(), growth})
	}
	publish(b, "scale", table(rows))
}

func measureScale(b *testing.B, nodes int, record func(measure string, value float64)) {
	hosts := lab.New(b)
	server := hosts.Host("server")
	// The default range has subnets for 256 nodes.
	knarr("--cluster-cidr=10.128.0.0/13").startTimed(b, server)
	startKwok(b, server, hosts.Host("kwok", onlyPrograms(b, "kwok")...))
	client := unthrottled(server)
	awaitEvery(b, time.Second, "the add-ons", func() error {
		return server.TryKubectl("wait", "-n", "kube-system", "--for=condition=Available", "deployment/coredns").Err
	})
	before := readMetrics(b, client)

	began, cpuBefore, peak := time.Now(), server.CPUTime(), followPeak(b, server)
	inParallel(b, nodes, func(number int) error {
		_, err := client.CoreV1().Nodes().Create(b.Context(), simulatedNode(number), metav1.CreateOptions{})
		return err
	})
	awaitReadyNodes(b, client, nodes+1)
	inParallel(b, nodes*podsPerNode/replicas, func(number int) error {
		wanted := deployment(fmt.Sprint("app-", number), replicas)
		pod := &wanted.Spec.Template.Spec
		pod.NodeSelector = map[string]string{simulated: "fake"}
		pod.Tolerations = []corev1.Toleration{{Key: simulated, Operator: corev1.TolerationOpExists}}
		_, err := client.AppsV1().Deployments("default").Create(b.Context(), wanted, metav1.CreateOptions{})
		return err
	})
	awaitEvery(b, time.Second, "the pods", func() error { return replicasAreReady(b, client, nodes*podsPerNode) })
	record(scaleTime, time.Since(began).Seconds())
	record(scaleCPU, (server.CPUTime() - cpuBefore).Seconds())

	time.Sleep(time.Minute)
	record(scaleMemory, anonymousMiB(server))
	record(scalePeak, peak())
	during := readMetrics(b, client).since(before)
	kind, tail := during.slowestCalls()
	b.Log("the slowest calls are", kind)
	record(scaleTail, tail)
	record(scaleGC, 100*during.collecting/during.running)
	awaitReadyNodes(b, client, nodes+1)
}

// kwokOptions keep renewals from queueing behind kwok's four workers. A node
// that misses them takes its pods out of Ready, and kwok never puts them back.
const kwokOptions = `apiVersion: config.kwok.x-k8s.io/v1alpha1
kind: KwokConfiguration
options:
  nodeLeaseParallelism: 32
  # kwok applies no defaults to a file.
  cidr: 10.0.0.0/24
  podPlayStageParallelism: 4
  nodePlayStageParallelism: 4
  podsOnNodeSyncParallelism: 1
`

func startKwok(b *testing.B, server, host *lab.Host) {
	command := []string{"kwok", "--kubeconfig=/root/kubeconfig", "--master=https://" + server.IP + ":6443",
		"--manage-nodes-with-label-selector=" + simulated + "=fake", "--node-lease-duration-seconds=40",
		"--config=/root/options"}
	host.WriteFile("/root/options", kwokOptions)
	host.WriteFile("/root/kubeconfig", server.ReadFile(lab.KubeconfigPath))
	for _, stage := range []string{
		"node/fast/node-initialize", "node/heartbeat-with-lease/node-heartbeat-with-lease", "pod/fast/pod-ready",
	} {
		text, err := os.ReadFile(filepath.Join(os.Getenv("KNARR_BENCH_STAGES"), stage+".yaml"))
		must(b, err)
		host.WriteFile("/root/"+stage, string(text))
		command = append(command, "--config=/root/"+stage)
	}
	host.Start(command...)
}

func simulatedNode(number int) *corev1.Node {
	room := corev1.ResourceList{
		"cpu":    resource.MustParse("8"),
		"memory": resource.MustParse("32Gi"),
		"pods":   resource.MustParse(fmt.Sprint(podsPerNode)),
	}
	labels := map[string]string{simulated: "fake"}
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("simulated-", number), Labels: labels},
		Spec:       corev1.NodeSpec{Taints: []corev1.Taint{{Key: simulated, Effect: corev1.TaintEffectNoSchedule}}},
		Status:     corev1.NodeStatus{Capacity: room, Allocatable: room},
	}
}

func deployment(name string, count int32) *appsv1.Deployment {
	template := toolboxPod(name)
	selector := &metav1.LabelSelector{MatchLabels: template.Labels}
	return &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       appsv1.DeploymentSpec{Replicas: &count, Selector: selector, Template: template},
	}
}

func replicasAreReady(t testing.TB, client kubernetes.Interface, wanted int) error {
	all, err := client.AppsV1().Deployments("default").List(t.Context(), metav1.ListOptions{})
	if err != nil {
		return err
	}
	ready := 0
	for _, d := range all.Items {
		ready += int(d.Status.ReadyReplicas)
	}
	if ready < wanted {
		return fmt.Errorf("%d of %d are ready", ready, wanted)
	}
	return nil
}

// followPeak samples a host's anonymous memory, in MiB, until its result is asked for or the test ends.
func followPeak(t testing.TB, host *lab.Host) (result func() float64) {
	found, ended := make(chan float64), make(chan struct{})
	t.Cleanup(func() { close(ended) })
	go func() {
		for peak := 0.0; ; {
			peak = max(peak, anonymousMiB(host))
			select {
			case found <- peak:
				return
			case <-ended:
				return
			case <-time.After(3 * time.Second):
			}
		}
	}()
	return func() float64 { return <-found }
}
