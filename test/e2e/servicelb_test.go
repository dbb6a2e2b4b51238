//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"knarr/test/lab"
	"knarr/test/netpaths"
)

// balancerManifest selects the pods whose label app is its name.
func balancerManifest(name, ports, more string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: Service, metadata: {name: %[1]s}, "+
		"spec: {type: LoadBalancer, selector: {app: %[1]s}, ports: [%s], %s}}\n---\n", name, ports, more)
}

func (b batteries) awaitAddresses(t *testing.T, name string, wanted ...string) {
	t.Helper()
	client := b.server.Client()
	lab.Eventually(t, "the addresses of "+name, func() error {
		service, err := client.CoreV1().Services("default").Get(t.Context(), name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		var found []string
		for _, ingress := range service.Status.LoadBalancer.Ingress {
			found = append(found, ingress.IP)
		}
		if strings.Join(found, " ") != strings.Join(wanted, " ") {
			return fmt.Errorf("got %v, want %v: %v", found, wanted, service.Status.Conditions)
		}
		return nil
	})
}

func testBalancedPaths(t *testing.T, b batteries) {
	b.apply(t, balancerManifest("classy", "{port: 7001}", "loadBalancerClass: example.com/other")+
		balancerManifest("echo", "{name: tcp, port: 7000}, {name: udp, port: 7000, protocol: UDP}",
			"ipFamilyPolicy: RequireDualStack"))
	netpaths.Echo(b.agent.NetworkOf(b.server.RunPod("echo", lab.OnNode("agent"), lab.Label("app", "echo"))), 7000)
	addresses := []string{b.agent.IP, b.server.IP, b.agent.IPv6, b.server.IPv6}
	b.awaitAddresses(t, "echo", addresses...)
	for _, address := range addresses {
		for _, protocol := range []string{"tcp", "udp"} {
			lab.Eventually(t, protocol+" to "+address, func() error {
				return netpaths.Send(b.outsider.Network, protocol, address, 7000, "hello", time.Second)
			})
		}
	}
	b.awaitAddresses(t, "classy")
	assertLacks(t, b.server.Kubectl("get", "pods,daemonsets", "-A"), "svclb", "helper")
}

func testLocalPolicy(t *testing.T, b batteries) {
	b.apply(t, balancerManifest("local", "{port: 7002, targetPort: 8080}", "externalTrafficPolicy: Local"))
	b.awaitEvent(t, "local", "UnAvailableLoadBalancer", "no qualifying node has a ready endpoint")
	b.server.RunPod("local-pod", lab.OnNode("agent"), lab.Label("app", "local"))
	b.awaitAddresses(t, "local", b.agent.IP)
	awaitAnswer(t, b.outsider, b.agent.IP, "7002", lab.ToolboxClientPath, b.outsider.IP)
}

func testDraining(t *testing.T, b batteries) {
	b.server.RunPod("draining", lab.OnNode("agent"), lab.Label("app", "draining"), func(pod *corev1.Pod) {
		pod.Spec.TerminationGracePeriodSeconds = new(int64(600))
		pod.Spec.Containers[0].Lifecycle = &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{Exec: &corev1.ExecAction{
			Command: []string{"sh", "-c", "until test -e /dev/shm/drained; do usleep 200000; done"},
		}}}
	})
	b.apply(t, balancerManifest("draining", "{name: a, port: 7007, targetPort: 8080}", "externalTrafficPolicy: Local"))
	b.awaitAddresses(t, "draining", b.agent.IP)
	b.server.Kubectl("delete", "pod", "draining", "--wait=false")
	awaitKubectl(t, b.server, "get endpointslices -l kubernetes.io/service-name=draining -o jsonpath={..conditions}",
		`"terminating":true`)
	// A port that is added now can be given only by a controller that counts the draining pod.
	b.apply(t, balancerManifest("draining",
		"{name: a, port: 7007, targetPort: 8080}, {name: b, port: 7008, targetPort: 8080}",
		"externalTrafficPolicy: Local"))
	awaitKubectl(t, b.server, "get service draining -o jsonpath={.status.loadBalancer}", "7008")
	awaitAnswer(t, b.outsider, b.agent.IP, "7007", "/", "draining")
	// The container may end before the command has.
	b.server.TryRun("knarr", "kubectl", "exec", "draining", "--", "touch", "/dev/shm/drained")
	b.awaitAddresses(t, "draining")
}

func testCleanupFinalizer(t *testing.T, b batteries) {
	const service = `{apiVersion: v1, kind: Service, metadata: {name: %s, labels: {from: k3s},
		finalizers: [service.kubernetes.io/load-balancer-cleanup]}, spec: {ports: [{port: 7009}], %s}}` + "\n---\n"
	b.apply(t, fmt.Sprintf(service, "classed", "type: LoadBalancer, loadBalancerClass: example.com/other")+
		fmt.Sprintf(service, "exported", "type: LoadBalancer")+fmt.Sprintf(service, "retyped", "type: ClusterIP"))
	b.server.Kubectl("delete", "services", "-l", "from=k3s", "--wait=false")
	awaitCommand(t, b.server, "knarr kubectl get services -l from=k3s", []string{"classed"}, "exported", "retyped")
}

func testSourceRanges(t *testing.T, b batteries) {
	b.server.RunPod("ranged-pod", lab.Label("app", "ranged"))
	b.apply(t, balancerManifest("ranged", "{port: 7003, targetPort: 8080}",
		"loadBalancerSourceRanges: ["+b.outsider.IP+"/32]"))
	awaitAnswer(t, b.outsider, b.server.IP, "7003", "/", "ranged-pod")
	b.apply(t, balancerManifest("ranged", "{port: 7003, targetPort: 8080}",
		"ipFamilyPolicy: RequireDualStack, loadBalancerSourceRanges: [203.0.113.0/24]"))
	awaitNoAnswer(t, b.outsider, b.server.IP, "7003")
	awaitKubectl(t, b.server, "get service ranged -o jsonpath={.status.conditions}", "only IPv4 is served")
	b.awaitAddresses(t, "ranged", b.agent.IP, b.server.IP)

	b.apply(t, balancerManifest("annotated", "{port: 7013}", ""))
	b.server.Kubectl("annotate", "service", "annotated", corev1.AnnotationLoadBalancerSourceRangesKey+"=203.0.113.0/24")
	b.awaitEvent(t, "annotated", "UnAvailableLoadBalancer", "move it to spec.loadBalancerSourceRanges")
	b.awaitAddresses(t, "annotated")
}

func testHeldPorts(t *testing.T, b batteries) {
	b.server.RunPod("holder", lab.OnNode("server"), func(pod *corev1.Pod) {
		pod.Spec.Containers[0].Ports = []corev1.ContainerPort{{ContainerPort: 8080, HostPort: 7004}}
	})
	b.apply(t, balancerManifest("older", "{port: 7005}", "")+balancerManifest("first", "{port: 7006, nodePort: 30006}", ""))
	b.awaitAddresses(t, "first", b.agent.IP, b.server.IP)
	for _, c := range []struct {
		name, port, reason string
		left               []string
	}{
		{"api", "{port: 6443}", "6443/TCP on server is held by the Kubernetes API", nil},
		{"kubelet", "{port: 10250}", "held by the kubelet", nil},
		{"etcd", "{port: 2380}", "held by etcd", nil},
		{"overlay", "{port: 8472, protocol: UDP}", "8472/UDP on agent is held by the pod network", nil},
		{"ssh", "{port: 22}", "22/TCP on server is held by ssh", []string{b.agent.IP}},
		{"moved-ssh", "{port: 2222}", "2222/TCP on agent is held by ssh", []string{b.server.IP}},
		{"host-port", "{port: 7004}", "held by a hostPort of the pod default/holder", []string{b.agent.IP}},
		{"node-port", "{port: 30006}", "held by the Service default/first", nil},
		{"older", "{port: 7006}", "held by the Service default/first", nil},
	} {
		b.apply(t, balancerManifest(c.name, c.port, ""))
		b.awaitEvent(t, c.name, c.reason)
		b.awaitAddresses(t, c.name, c.left...)
	}
	b.server.Kubectl("delete", "service", "first")
	b.awaitAddresses(t, "older", b.agent.IP, b.server.IP)
	testHostProgramKeepsItsPort(t, b)
}

func testHostProgramKeepsItsPort(t *testing.T, b batteries) {
	web := b.server.Start("busybox", "httpd", "-f", "-p", "7020", "-h", "/etc")
	awaitAnswer(t, b.outsider, b.server.IP, "7020", "/passwd", "root")
	b.agent.Listen("tcp4", "127.0.0.1:7020")
	b.apply(t, balancerManifest("late", "{port: 7020}", ""))
	b.awaitEvent(t, "late", "7020/TCP on server is held by a program of the host", "busybox")
	b.awaitAddresses(t, "late", b.agent.IP)
	awaitAnswer(t, b.outsider, b.server.IP, "7020", "/passwd", "root")
	for _, message := range strings.Split(b.server.Kubectl("get", "events", "--field-selector=involvedObject.name=late",
		"-o", "custom-columns=:.message"), "\n") {
		assertLacks(t, message, b.server.IP)
	}

	// The server's program ends, and one starts on the agent.
	web.Stop()
	b.agent.Listen("tcp4", b.agent.IP+":7020")
	b.awaitAddresses(t, "late", b.server.IP)
}

func testPools(t *testing.T, b batteries) {
	const prefix = "svccontroller.k3s.cattle.io/"
	b.server.Kubectl("label", "node", "server", prefix+"enablelb=true")
	b.awaitAddresses(t, "db", b.server.IP)
	awaitNoAnswer(t, b.outsider, b.agent.IP, "5432")
	b.server.Kubectl("label", "service", "db", prefix+"lbpool=edge")
	b.awaitEvent(t, "db", "UnAvailableLoadBalancer", "lbpool=edge")
	b.server.Kubectl("label", "node", "agent", prefix+"enablelb=true", prefix+"lbpool=edge")
	b.awaitAddresses(t, "db", b.agent.IP)
	b.server.Kubectl("taint", "node", "agent", "special:NoSchedule")
	b.awaitAddresses(t, "db")
	b.server.Kubectl("annotate", "service", "db", prefix+`tolerations=[{"key":"special","operator":"Exists"}]`)
	b.awaitAddresses(t, "db", b.agent.IP)
	b.server.Kubectl("taint", "node", "agent", "special-")
	b.server.Kubectl("label", "node", "--all", prefix+"enablelb-")
	b.awaitAddresses(t, "db", b.agent.IP, b.server.IP)
}
