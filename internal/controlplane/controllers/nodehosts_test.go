package controllers

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestHostsFileHasOnlyPlainInternalAddressesInOrder(t *testing.T) {
	one, two := readyNode("one"), readyNode("two")
	one.Status.Addresses = []corev1.NodeAddress{
		{Type: corev1.NodeInternalIP, Address: "fd00::1"}, {Type: corev1.NodeInternalIP, Address: "10.0.0.1"},
		{Type: corev1.NodeExternalIP, Address: "192.0.2.1"}, {Type: corev1.NodeHostName, Address: "one"},
	}
	for _, address := range []string{"10.0.0.2", "10.0.0.3 other.example", "fe80::1%\n10.0.0.4 other.example", ""} {
		two.Status.Addresses = append(two.Status.Addresses,
			corev1.NodeAddress{Type: corev1.NodeInternalIP, Address: address})
	}
	if got, want := hostsFile([]*corev1.Node{two, one}), "10.0.0.1 one\n10.0.0.2 two\nfd00::1 one\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
