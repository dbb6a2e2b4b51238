package kubeclient

import (
	"cmp"
	"net/netip"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
)

// PodHasEnded reports whether the pod's containers have stopped for good, with success or without.
func PodHasEnded(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// PodAddresses are those in the pod's status.
func PodAddresses(pod *corev1.Pod) (addresses []netip.Addr) {
	for _, ip := range pod.Status.PodIPs {
		if address, err := netip.ParseAddr(ip.IP); err == nil && address.Zone() == "" {
			addresses = append(addresses, address.Unmap())
		}
	}
	return addresses
}

// ContainerPorts returns a new list of the pod's ports, which includes those of sidecars.
func ContainerPorts(pod *corev1.Pod) (ports []corev1.ContainerPort) {
	for _, container := range pod.Spec.Containers {
		ports = append(ports, container.Ports...)
	}
	for _, container := range pod.Spec.InitContainers {
		if ptr.Deref(container.RestartPolicy, "") == corev1.ContainerRestartPolicyAlways {
			ports = append(ports, container.Ports...)
		}
	}
	return ports
}

// RuntimeUID is the UID by which the runtime knows a pod. For a static pod that is the kubelet's, not its mirror's.
func RuntimeUID(pod metav1.Object) types.UID {
	return cmp.Or(types.UID(pod.GetAnnotations()[corev1.MirrorPodAnnotationKey]), pod.GetUID())
}
