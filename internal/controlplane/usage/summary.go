package usage

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"
	stats "k8s.io/kubelet/pkg/apis/stats/v1alpha1"
)

const (
	// summaryPath has CPU as a rate, between the kubelet's own last two samples, so one
	// request is enough. /metrics/resource has only a counter, which moves 10 to 20 s later.
	summaryPath     = "/stats/summary?only_cpu_and_memory=true"
	maxSummaryBytes = 16 << 20
	// The kubelet does not say how far apart its samples are, but it keeps to these bounds for a busy container.
	shortestWindow = 10 * time.Second
	longestWindow  = 20 * time.Second
)

// sample is what a node or a container used in the window that ended at a time.
type sample struct {
	nanoCores, bytes int64
	at               time.Time
	window           time.Duration
}

func (s sample) usage() corev1.ResourceList {
	return corev1.ResourceList{
		corev1.ResourceCPU:    *resource.NewScaledQuantity(s.nanoCores, resource.Nano),
		corev1.ResourceMemory: *resource.NewQuantity(s.bytes, resource.BinarySI),
	}
}

type containerSample struct {
	name string
	sample
}

// reading is the part of a kubelet's summary that can be trusted. It never changes.
type reading struct {
	// node is nil until the kubelet has a rate.
	node *sample
	pods map[types.UID][]containerSample
}

func fetch(ctx context.Context, get KubeletGetter, node string) (reading, error) {
	response, err := get(ctx, node, summaryPath)
	if err != nil {
		return reading{}, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return reading{}, errors.New("its kubelet answers " + response.Status)
	}
	var summary stats.Summary
	if err := json.NewDecoder(io.LimitReader(response.Body, maxSummaryBytes)).Decode(&summary); err != nil {
		return reading{}, fmt.Errorf("read its kubelet's summary: %w", err)
	}
	return readingOf(&summary), nil
}

func readingOf(summary *stats.Summary) reading {
	result := reading{pods: map[types.UID][]containerSample{}}
	// A kubelet with one sample reports a rate of 0, which no running host has.
	if node, ok := sampleOf(summary.Node.CPU, summary.Node.Memory); ok && node.nanoCores > 0 {
		result.node = &node
	}
	var kubeletStart time.Time
	for _, system := range summary.Node.SystemContainers {
		if system.Name == stats.SystemContainerKubelet {
			kubeletStart = system.StartTime.Time
		}
	}
	for _, pod := range summary.Pods {
		if containers := containersOf(pod, kubeletStart); len(containers) > 0 {
			result.pods[types.UID(pod.PodRef.UID)] = containers
		}
	}
	return result
}

// containersOf returns all of a pod's running containers or none, since an autoscaler would take a part for the whole.
func containersOf(pod stats.PodStats, kubeletStart time.Time) []containerSample {
	var containers []containerSample
	for _, container := range pod.Containers {
		found, ok := sampleOf(container.CPU, container.Memory)
		if !ok {
			return nil
		}
		for _, start := range []time.Time{container.StartTime.Time, kubeletStart} {
			// A start that lies ahead means that the clock has been set back since.
			if age := found.at.Sub(start); age >= 0 {
				found.window = min(found.window, age)
			}
		}
		// This is the first sample, so its rate is a placeholder.
		if found.window < shortestWindow {
			return nil
		}
		containers = append(containers, containerSample{container.Name, found})
	}
	slices.SortFunc(containers, func(a, b containerSample) int { return cmp.Compare(a.name, b.name) })
	return containers
}

func sampleOf(cpu *stats.CPUStats, memory *stats.MemoryStats) (sample, bool) {
	if cpu == nil || cpu.UsageNanoCores == nil || memory == nil || memory.WorkingSetBytes == nil {
		return sample{}, false
	}
	nanoCores, bytes := *cpu.UsageNanoCores, *memory.WorkingSetBytes
	// The kubelet puts 0 bytes for what it has not measured.
	valid := bytes > 0 && max(nanoCores, bytes) <= math.MaxInt64
	return sample{nanoCores: int64(nanoCores), bytes: int64(bytes), at: cpu.Time.Time, window: longestWindow}, valid
}
