package podrepair

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"strings"

	runtimev1 "k8s.io/cri-api/pkg/apis/runtime/v1"

	"knarr/internal/node/runtime/cri"
)

// damage is why a running pod has to start again.
type damage struct {
	sandbox *runtimev1.PodSandbox
	cause   error
	// inFiles says that the kubelet has to set the pod's volumes up again too.
	inFiles bool
}

// findDamage returns the damaged pods by sandbox id. It looks twice, because a pod that
// ends meanwhile is meant to lose its volumes and its network.
func (k *Keeper) findDamage(ctx context.Context) (map[string]damage, error) {
	first, err := k.findDamageOnce(ctx)
	if err != nil || len(first) == 0 {
		return nil, err
	}
	second, err := k.findDamageOnce(ctx)
	maps.DeleteFunc(second, func(id string, now damage) bool {
		return first[id].cause == nil || first[id].inFiles != now.inFiles
	})
	return second, err
}

func (k *Keeper) findDamageOnce(ctx context.Context) (map[string]damage, error) {
	ready := &runtimev1.PodSandboxFilter{
		State: &runtimev1.PodSandboxStateValue{State: runtimev1.PodSandboxState_SANDBOX_READY},
	}
	sandboxes, sandboxesErr := k.runtime.ListPodSandbox(ctx, &runtimev1.ListPodSandboxRequest{Filter: ready})
	containers, containersErr := cri.RunningContainers(ctx, k.runtime, "")
	if err := errors.Join(sandboxesErr, containersErr, k.files.refresh()); err != nil {
		return nil, err
	}
	// Neither changes while its owner runs, so each is asked for once.
	mounts, networks := map[string][]string{}, map[string]sandboxNetwork{}
	inSandbox := map[string][]string{}
	for _, container := range containers {
		if paths, known := k.mountsOf(ctx, container.Id); known {
			mounts[container.Id] = paths
			inSandbox[container.PodSandboxId] = append(inSandbox[container.PodSandboxId], paths...)
		}
	}
	found := map[string]damage{}
	for _, sandbox := range sandboxes.Items {
		pod := sandbox.GetMetadata()
		if err := k.files.check(pod.GetUid(), inSandbox[sandbox.Id]); err != nil {
			found[sandbox.Id] = damage{sandbox, err, true}
		} else if network, known := k.networkOf(ctx, sandbox.Id); known {
			networks[sandbox.Id] = network
			if lacksDevice(network.PID) && !network.hasHostEnd(deviceExists) {
				found[sandbox.Id] = damage{sandbox, errors.New("something deleted its network device"), false}
			}
		}
	}
	k.mounts, k.networks = mounts, networks
	return found, nil
}

// mountsOf includes the container's termination log, a file of its own. That tells of a
// cleared directory even after the kubelet has made the pod's volumes anew.
func (k *Keeper) mountsOf(ctx context.Context, container string) (paths []string, known bool) {
	if paths, cached := k.mounts[container]; cached {
		return paths, true
	}
	answer, err := k.runtime.ContainerStatus(ctx, &runtimev1.ContainerStatusRequest{ContainerId: container})
	return hostPaths(answer.GetStatus().GetMounts()), err == nil
}

// sandboxNetwork is what the runtime says of a sandbox's network.
type sandboxNetwork struct {
	PID       int
	CNIResult struct {
		Interfaces map[string]struct{ Sandbox string }
	}
}

// networkOf gives no PID for a sandbox that has no device on knarr's bridge, or whose runtime does not say.
func (k *Keeper) networkOf(ctx context.Context, sandbox string) (info sandboxNetwork, known bool) {
	if info, cached := k.networks[sandbox]; cached || !k.ownsNetwork {
		return info, true
	}
	answer, err := k.runtime.PodSandboxStatus(ctx,
		&runtimev1.PodSandboxStatusRequest{PodSandboxId: sandbox, Verbose: true})
	if answer.GetStatus().GetLinux().GetNamespaces().GetOptions().GetNetwork() != runtimev1.NamespaceMode_NODE {
		_ = json.Unmarshal([]byte(answer.GetInfo()["info"]), &info)
	}
	return info, err == nil
}

// hasHostEnd spares a pod that has renamed its device or moved it to another namespace,
// as routers and VPNs do. The two ends of a veth are deleted together.
func (p sandboxNetwork) hasHostEnd(exists func(device string) bool) bool {
	for name, device := range p.CNIResult.Interfaces {
		if device.Sandbox == "" && strings.HasPrefix(name, "veth") && exists(name) {
			return true
		}
	}
	return false
}

func deviceExists(name string) bool {
	_, err := net.InterfaceByName(name)
	return err == nil
}

func lacksDevice(pid int) bool {
	if pid == 0 {
		return false
	}
	// A runtime that uses virtual machines may name a process in the host's network.
	own, _ := os.Readlink("/proc/self/ns/net")
	theirs, _ := os.Readlink(fmt.Sprintf("/proc/%d/ns/net", pid))
	devices, err := os.ReadFile(fmt.Sprintf("/proc/%d/net/dev", pid))
	return err == nil && theirs != own && !strings.Contains(string(devices), "eth0")
}
