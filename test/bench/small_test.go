//go:build bench

package bench

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"knarr/test/lab"
)

const (
	smallHostMiB = 512
	smallPods    = 10
	smallTime    = 15 * time.Minute
	smallRounds  = 5
	// callerScript asks the Service by name twice a second, and prints a line each time.
	callerScript = `while sleep 0.5; do timeout 5 wget -qO /dev/null http://web.default.svc.cluster.local && echo served || echo failed; done`
)

// BenchmarkSmallHost runs a default install under a memory limit, and replaces a pod in each round.
func BenchmarkSmallHost(b *testing.B) {
	host := lab.New(b).Host("small")
	host.LimitMemory(smallHostMiB)
	// The machine has the original in its page cache, outside the limit.
	host.Run("sh", "-ec", "cp /usr/local/bin/knarr /opt/knarr; sync /opt/knarr")
	host.PrepareNode(lab.DataDir)
	began := time.Now()
	server := host.Start("/opt/knarr", "server").WaitReady()
	client := host.Client()

	web := deployment("web", smallPods-1)
	container := &web.Spec.Template.Spec.Containers[0]
	container.ReadinessProbe = &corev1.Probe{ProbeHandler: corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Port: intstr.Parse(lab.ToolboxPort)}}}
	container.Lifecycle = &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{Sleep: &corev1.SleepAction{Seconds: 5}}}
	_, err := client.AppsV1().Deployments("default").Create(b.Context(), web, metav1.CreateOptions{})
	must(b, err)
	host.Kubectl("expose", "deployment", "web", "--port=80", "--target-port="+lab.ToolboxPort)
	awaitEvery(b, time.Second, "the workload", func() error { return replicasAreReady(b, client, smallPods-1) })
	host.Kubectl("wait", "--namespace=kube-system", "--for=condition=Available", "deployment", "--all", "--timeout=100s")
	host.RunPod("caller", lab.PodCommand("sh", "-c", callerScript))
	lab.Eventually(b, "a first answer", func() error {
		if calls := host.Kubectl("logs", "caller"); !strings.Contains(calls, "served") {
			return errors.New(calls)
		}
		return nil
	})
	startUp, cpuBefore, peak := time.Since(began), host.CPUTime(), followPeak(host)

	for range smallRounds {
		host.Kubectl("delete", strings.Fields(host.Kubectl("get", "pods", "--selector=app=web", "--output=name"))[0])
		time.Sleep(smallTime / smallRounds)
		must(b, replicasAreReady(b, client, smallPods-1))
		host.Kubectl("top", "pods")
	}

	calls := host.Kubectl("logs", "caller")
	served, failed := strings.Count(calls, "served\n"), strings.Count(calls, "failed\n")
	restarts := strings.Count(server.Log(), "restarting it")
	pods, err := client.CoreV1().Pods("").List(b.Context(), metav1.ListOptions{})
	must(b, err)
	for _, pod := range pods.Items {
		for _, status := range pod.Status.ContainerStatuses {
			restarts += int(status.RestartCount)
		}
	}
	logProcesses(b, host)
	text := "| Start to all pods Ready | Requests served | Failed | OOM kills | Restarts | Highest anonymous memory | CPU |\n|---|---|---|---|---|---|---|\n" +
		fmt.Sprintf("| %.0f s | %d | %d | %d | %d | %d MiB | %.0f%% of a core |\n", startUp.Seconds(), served, failed, host.OOMKills(), restarts,
			peak()/mebibyte, 100*(host.CPUTime()-cpuBefore).Seconds()/(time.Since(began)-startUp).Seconds())
	publish(b, "small", text)
	if served == 0 || failed > 0 || restarts > 0 || host.OOMKills() > 0 {
		b.Error("the workload did not run undisturbed")
	}
}
