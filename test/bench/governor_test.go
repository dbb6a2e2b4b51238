//go:build bench

package bench

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"knarr/test/lab"
)

const (
	// warmUp lets the governor find its setting for a load, so that steadyTime sees no change of load.
	warmUp, steadyTime = 16 * time.Second, 44 * time.Second
	steadyConfigMaps   = 500
	steadyPods         = 5
	// governorTarget is the most CPU time that the tuning may take, as a ratio to GOGC=100.
	governorTarget = 1.10

	tunedCPU      = "CPU, % of a core"
	plainCPU      = "CPU with `GOGC=100`"
	governorRatio = "Ratio"
	tunedMemory   = "Anonymous memory, MiB"
	plainMemory   = "Memory with `GOGC=100`"
)

// steadyLoad is one call at each interval. The calls are numbered from 0.
type steadyLoad struct {
	name     string
	interval time.Duration
	call     func(t testing.TB, client kubernetes.Interface, number int) error
}

// steadyLoads run from light to heavy. Two servers under the heaviest leave two cores some time to spare.
func steadyLoads() []steadyLoad {
	return []steadyLoad{
		{"10 writes a second", time.Second / 10, changeConfigMap},
		{"A pod replaced every 2 s", 2 * time.Second, replacePod},
		{"50 writes a second", time.Second / 50, changeConfigMap},
		{"10 lists a second", time.Second / 10, listConfigMaps},
		{"150 writes a second", time.Second / 150, changeConfigMap},
	}
}

// BenchmarkGovernor compares the tuning of Go's collector with Go's default. The two servers
// get the same calls at the same time, so that a drift of the machine hits both alike.
func BenchmarkGovernor(b *testing.B) {
	all := results{}
	for run := range runs(b) {
		b.Run(fmt.Sprint(run+1), func(b *testing.B) { measureGovernor(b, all) })
	}
	measures := []string{tunedCPU, plainCPU, governorRatio, tunedMemory, plainMemory}
	rows := [][]string{append([]string{fmt.Sprint("Runs: ", runs(b))}, measures...)}
	for _, load := range steadyLoads() {
		row := []string{load.name}
		for _, measure := range measures {
			values := all[load.name][measure]
			if len(values) < runs(b) {
				return
			}
			cell := values.String()
			if measure == governorRatio {
				cell += ", " + verdict(values.median() <= governorTarget)
			}
			row = append(row, cell)
		}
		rows = append(rows, row)
	}
	publish(b, "governor", table(rows))
}

func measureGovernor(b *testing.B, all results) {
	tuned, plain := lab.New(b).Host("tuned"), lab.New(b).Host("plain", lab.Env("GOGC=100"))
	var clients []kubernetes.Interface
	for _, server := range []*lab.Host{tuned, plain} {
		knarr().startTimed(b, server)
		client := unthrottled(server)
		createConfigMaps(b, client, "steady", steadyConfigMaps)
		clients = append(clients, client)
	}
	time.Sleep(settleTime)

	for _, load := range steadyLoads() {
		made := load.drive(b, clients, 0, warmUp)
		began, tunedBefore, plainBefore := time.Now(), tuned.CPUTime(), plain.CPUTime()
		load.drive(b, clients, made, steadyTime)
		took, tunedUse, plainUse := time.Since(began), tuned.CPUTime()-tunedBefore, plain.CPUTime()-plainBefore
		if took > steadyTime*11/10 {
			b.Fatalf("%s: the calls of %s took %s, so the machine is too busy", load.name, steadyTime, took)
		}
		record := all.recorder(b, load.name)
		record(tunedCPU, percentOfCore(tunedUse, took))
		record(plainCPU, percentOfCore(plainUse, took))
		record(governorRatio, tunedUse.Seconds()/plainUse.Seconds())
		record(tunedMemory, anonymousMiB(tuned))
		record(plainMemory, anonymousMiB(plain))
	}
}

// drive calls the servers in turn, by the clock, and returns how many calls each has had.
func (l steadyLoad) drive(t testing.TB, clients []kubernetes.Interface, first int, length time.Duration) int {
	began, count := time.Now(), int(length/l.interval)
	step := l.interval / time.Duration(len(clients))
	inParallel(t, count*len(clients), func(number int) error {
		time.Sleep(time.Until(began.Add(time.Duration(number) * step)))
		return l.call(t, clients[number%len(clients)], first+number/len(clients))
	})
	time.Sleep(time.Until(began.Add(length)))
	return count
}

func changeConfigMap(t testing.TB, client kubernetes.Interface, number int) error {
	name := fmt.Sprint("steady-", number%steadyConfigMaps)
	// A patch that changes nothing is not written.
	patch := fmt.Appendf(nil, `{"data": {"changed": "%d"}}`, time.Now().UnixNano())
	configMaps := client.CoreV1().ConfigMaps("default")
	_, err := configMaps.Patch(t.Context(), name, types.MergePatchType, patch, metav1.PatchOptions{})
	return err
}

func listConfigMaps(t testing.TB, client kubernetes.Interface, _ int) error {
	return client.CoreV1().RESTClient().Get().Namespace("default").Resource("configmaps").Do(t.Context()).Error()
}

func replacePod(t testing.TB, client kubernetes.Interface, number int) error {
	pods, template := client.CoreV1().Pods("default"), toolboxPod("steady")
	template.Name = fmt.Sprint("steady-", number)
	wanted := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
	_, err := pods.Create(t.Context(), wanted, metav1.CreateOptions{})
	if err != nil || number < steadyPods {
		return err
	}
	return pods.Delete(t.Context(), fmt.Sprint("steady-", number-steadyPods), metav1.DeleteOptions{})
}
