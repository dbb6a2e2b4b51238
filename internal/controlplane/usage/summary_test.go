package usage

import (
	"math"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	stats "k8s.io/kubelet/pkg/apis/stats/v1alpha1"
)

func second(n int64) metav1.Time { return metav1.Unix(1e9+n, 0) }

// container was started at one second and sampled at another.
func container(name string, started, sampled int64, nanoCores, bytes uint64) stats.ContainerStats {
	return stats.ContainerStats{
		Name: name, StartTime: second(started),
		CPU:    &stats.CPUStats{Time: second(sampled), UsageNanoCores: &nanoCores},
		Memory: &stats.MemoryStats{WorkingSetBytes: &bytes},
	}
}

func TestWhichPodsHaveFigures(t *testing.T) {
	type all = []stats.ContainerStats
	settled := container("a", 0, 100, 5, 5)
	for _, test := range []struct {
		name         string
		containers   all
		kubeletStart int64
		// window is 0 for a pod with no figures.
		window time.Duration
	}{
		{"settled", all{settled}, 0, longestWindow},
		{"idle", all{container("a", 0, 100, 0, 5)}, 0, longestWindow},
		{"the first sample", all{container("a", 99, 100, 0, 5)}, 0, 0},
		{"the second sample", all{container("a", 88, 100, 5, 5)}, 0, 12 * time.Second},
		{"the first sample of a restarted kubelet", all{container("a", 0, 100, 0, 5)}, 98, 0},
		{"one container has just restarted", all{settled, container("b", 100, 100, 0, 5)}, 0, 0},
		{"the clock was set back", all{container("a", 900, 100, 5, 5)}, 800, longestWindow},
		{"memory is not measured", all{container("a", 0, 100, 5, 0)}, 0, 0},
		{"an impossible rate", all{container("a", 0, 100, math.MaxUint64, 5)}, 0, 0},
		{"no statistics", all{{Name: "a"}}, 0, 0},
		{"no containers", nil, 0, 0},
	} {
		found := readingOf(&stats.Summary{
			Node: stats.NodeStats{SystemContainers: all{{Name: "kubelet", StartTime: second(test.kubeletStart)}}},
			Pods: []stats.PodStats{{PodRef: stats.PodReference{UID: "uid"}, Containers: test.containers}},
		})
		var window time.Duration
		for _, sample := range found.pods["uid"] {
			window = sample.window
		}
		if window != test.window {
			t.Errorf("%s: the window is %s, want %s", test.name, window, test.window)
		}
	}
}

func TestANodeNeedsARate(t *testing.T) {
	for nanoCores, want := range map[uint64]bool{0: false, 1: true} {
		root := container("", 0, 100, nanoCores, 5)
		found := readingOf(&stats.Summary{Node: stats.NodeStats{CPU: root.CPU, Memory: root.Memory}})
		if (found.node != nil) != want {
			t.Errorf("with %d nanocores, the node has %v", nanoCores, found.node)
		}
	}
}
