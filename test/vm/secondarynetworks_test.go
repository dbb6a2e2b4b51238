//go:build vm

package vm_test

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"knarr/test/lab"
	"knarr/test/vm"
)

// The router has its addresses only on the VLANs, so it reaches a pod only if the pod's frames carry the right tag.
func TestPodsJoinVLANs(t *testing.T) {
	if !vm.Inside() {
		machine := vm.Boot(t)
		machine.CopyKnarr()
		machine.Run("modprobe", "--all", "br_netfilter", "overlay", "nf_conntrack", "8021q", "macvlan")
		machine.Rerun()
		return
	}
	network := lab.New(t)
	server, router := network.Host("server"), network.Host("router")
	router.Run("sh", "-ec", `for id in 10 20; do
		ip link add link eth0 name eth0.$id up type vlan id $id
		ip address add 192.168.$id.1/24 dev eth0.$id
	done`)
	// The bridge's port leads to VLAN 20 of the lab's switch, and is itself in the bridge's VLAN 7.
	server.Run("sh", "-ec", `ip link add link eth0 name eth0.10 up type vlan id 10
		ip link add br0 up type bridge vlan_filtering 1
		ip link add link eth0 name eth0.20 master br0 up type vlan id 20
		bridge vlan add dev eth0.20 vid 7 pvid untagged
		bridge vlan del dev eth0.20 vid 1`)
	server.StartServer("--secondary-networks").WaitReady()
	for name, device := range map[string]string{
		"tagged": `"type": "macvlan", "master": "eth0.10"`, "bridged": `"type": "bridge", "bridge": "br0", "vlan": 7`,
	} {
		server.WriteManifest(name+".yaml", fmt.Sprintf("apiVersion: k8s.cni.cncf.io/v1\nkind: NetworkAttachmentDefinition\n"+
			"metadata: {namespace: default, name: %s}\nspec: {config: '{%s, \"ipam\": {\"type\": \"static\"}}'}\n",
			name, device))
	}
	server.RunPod("sensor", func(pod *corev1.Pod) {
		pod.Annotations = map[string]string{"k8s.v1.cni.cncf.io/networks": `[
			{"name": "tagged", "ips": ["192.168.10.5/24"]}, {"name": "bridged", "ips": ["192.168.20.5/24"]}]`}
	})
	for _, address := range []string{"192.168.10.5", "192.168.20.5"} {
		lab.Eventually(t, "the router to reach "+address, func() error {
			_, err := router.Get("http://" + address + ":" + lab.ToolboxPort)
			return err
		})
	}
}
