package servicelb

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"knarr/internal/base/args"
	"knarr/internal/protocol/balanced"
	"knarr/internal/protocol/join"
)

// scene is two ready nodes that have found port 80 free, and a new Service that wants it.
type scene struct {
	cluster
	one, two *corev1.Node
	web      *corev1.Service
}

func newScene() *scene {
	s := &scene{one: readyNode("one", "192.0.2.1"), two: readyNode("two", "192.0.2.2"), web: balancer("web", 100)}
	s.cluster = cluster{apiPorts: []int{6443}, nodes: []*corev1.Node{s.two, s.one}, services: []*corev1.Service{s.web}}
	return s
}

func readyNode(name, address string) *corev1.Node {
	node := &corev1.Node{}
	node.Name, node.Labels = name, map[string]string{}
	node.Annotations = map[string]string{join.OwnPortsAnnotation: "{}", join.ListenersAnnotation: `{"80/TCP":""}`}
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	node.Status.DaemonEndpoints.KubeletEndpoint.Port = 10250
	addAddress(node, corev1.NodeInternalIP, address)
	return node
}

func addAddress(node *corev1.Node, kind corev1.NodeAddressType, address string) {
	node.Status.Addresses = append(node.Status.Addresses, corev1.NodeAddress{Type: kind, Address: address})
}

func balancer(name string, created int64) *corev1.Service {
	return &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: "default", Name: name, CreationTimestamp: metav1.Unix(created, 0),
			Labels: map[string]string{}, Annotations: map[string]string{},
		},
		Spec: corev1.ServiceSpec{
			Type: corev1.ServiceTypeLoadBalancer, IPFamilies: []corev1.IPFamily{corev1.IPv4Protocol},
			Ports: []corev1.ServicePort{{Port: 80, Protocol: corev1.ProtocolTCP}},
		},
	}
}

// give writes the status of a Service that has port 80 at an address.
func give(service *corev1.Service, address string) {
	service.Status.Conditions = []metav1.Condition{{Type: balanced.Condition}}
	service.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{
		{IP: address, Ports: []corev1.PortStatus{{Port: 80, Protocol: corev1.ProtocolTCP}}},
	}
}

func (s *scene) addRival(created int64) *corev1.Service {
	rival := balancer("rival", created)
	s.services = append(s.services, rival)
	return rival
}

// addPod puts the ports on a later container, so that slim has to gather them.
func (s *scene) addPod(phase corev1.PodPhase, port corev1.ContainerPort) {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "proxy"}}
	pod.Spec = corev1.PodSpec{NodeName: "one", Containers: []corev1.Container{{}, {Ports: []corev1.ContainerPort{port}}}}
	pod.Status.Phase = phase
	cached, _ := slim(pod)
	s.pods = append(s.pods, cached.(*corev1.Pod))
}

// addEndpoint also makes the Service's traffic policy Local.
func (s *scene) addEndpoint(namespace, node string, conditions discoveryv1.EndpointConditions) {
	s.web.Spec.ExternalTrafficPolicy = corev1.ServiceExternalTrafficPolicyLocal
	s.endpoints = append(s.endpoints, &discoveryv1.EndpointSlice{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: namespace, Labels: map[string]string{discoveryv1.LabelServiceName: "web"},
		},
		Endpoints: []discoveryv1.Endpoint{{NodeName: &node, Conditions: conditions}},
	})
}

func (s *scene) dualStack() {
	addAddress(s.one, corev1.NodeInternalIP, "2001:db8::1")
	s.web.Spec.IPFamilies = []corev1.IPFamily{corev1.IPv6Protocol, corev1.IPv4Protocol}
}

func (s *scene) outcome() assignment {
	all := s.assign()
	return all[slices.IndexFunc(all, func(a assignment) bool { return a.service == s.web })]
}

const onOne, onTwo, onBoth = "192.0.2.1", "192.0.2.2", "192.0.2.1,192.0.2.2"

type placement struct {
	name   string
	change func(*scene)
	// obstacle is a part of the explanation, or empty if there is to be none.
	addresses, obstacle string
}

func checkPlacements(t *testing.T, cases []placement) {
	t.Helper()
	for _, c := range cases {
		s := newScene()
		c.change(s)
		got := s.outcome()
		addresses, explanation := args.List(got.addresses), got.explanation()
		if addresses != c.addresses || !strings.Contains(explanation, c.obstacle) ||
			c.obstacle == "" && explanation != "" {
			t.Errorf("%s: got %q, %q; want %q, %q", c.name, addresses, explanation, c.addresses, c.obstacle)
		}
	}
}

func TestWhichNodesQualify(t *testing.T) {
	taint := func(key string, effect corev1.TaintEffect) func(*scene) {
		return func(s *scene) { s.one.Spec.Taints = []corev1.Taint{{Key: key, Effect: effect}} }
	}
	checkPlacements(t, []placement{
		{"all, by name", func(*scene) {}, onBoth, ""},
		{"no node", func(s *scene) { s.nodes = nil }, "", "there is no node yet"},
		{"one opts in", func(s *scene) { s.two.Labels[enableLabel] = "true" }, onTwo, ""},
		{"any value starts opting in", func(s *scene) { s.two.Labels[enableLabel] = "false" }, "", enableLabel + "=true"},
		{"a pool without opting in", func(s *scene) { s.web.Labels[poolLabel] = "edge" }, onBoth, ""},
		{"a pool", func(s *scene) {
			s.one.Labels[enableLabel], s.two.Labels[enableLabel] = "true", "true"
			s.web.Labels[poolLabel], s.two.Labels[poolLabel] = "edge", "edge"
		}, onTwo, ""},
		{"an empty pool", func(s *scene) {
			s.one.Labels[enableLabel], s.web.Labels[poolLabel] = "true", "edge"
		}, "", poolLabel + "=edge"},
		{"excluded", func(s *scene) { s.one.Labels[corev1.LabelNodeExcludeBalancers] = "" }, onTwo, ""},
		{"not Ready", func(s *scene) { s.one.Status.Conditions[0].Status = corev1.ConditionUnknown }, onTwo, ""},
		{"its own ports unknown", func(s *scene) { delete(s.one.Annotations, join.OwnPortsAnnotation) }, onTwo, ""},
		{"a hard taint", taint("gpu", corev1.TaintEffectNoSchedule), onTwo, ""},
		{"a soft taint", taint("gpu", corev1.TaintEffectPreferNoSchedule), onBoth, ""},
		{"cordoned", taint(corev1.TaintNodeUnschedulable, corev1.TaintEffectNoSchedule), onBoth, ""},
		{"a server's taint", taint("CriticalAddonsOnly", corev1.TaintEffectNoExecute), onBoth, ""},
		{"a tolerated taint", func(s *scene) {
			taint("gpu", corev1.TaintEffectNoSchedule)(s)
			s.web.Annotations[tolerationsAnnotation] = "[{key: gpu, operator: Exists}]"
		}, onBoth, ""},
		{"mistyped tolerations", func(s *scene) {
			s.web.Annotations[tolerationsAnnotation] = "[{kee: gpu}]"
		}, "", "is not a list of tolerations"},
	})
}

func TestWhoHoldsAPort(t *testing.T) {
	port := func(number int32) func(*scene) { return func(s *scene) { s.web.Spec.Ports[0].Port = number } }
	pod := func(phase corev1.PodPhase, hostIP string, protocol corev1.Protocol) func(*scene) {
		return func(s *scene) {
			s.addPod(phase, corev1.ContainerPort{HostPort: 80, HostIP: hostIP, Protocol: protocol})
		}
	}
	const byRival, byPod = "on one is held by the Service default/rival", "a hostPort of the pod default/proxy"
	checkPlacements(t, []placement{
		{"the API", port(6443), "", "held by the Kubernetes API"},
		{"etcd", port(2380), "", "held by etcd"},
		{"the kubelet", port(10250), "", "held by the kubelet"},
		{"knarr, and not the program that the node sees", func(s *scene) {
			s.one.Annotations[join.OwnPortsAnnotation] = `{"80/TCP":"the pod network"}`
			s.one.Annotations[join.ListenersAnnotation] = `{"80/TCP":"knarr"}`
		}, onTwo, "held by the pod network"},
		{"a hostPort", pod(corev1.PodRunning, "", "TCP"), onTwo, byPod},
		{"a hostPort on all addresses", pod(corev1.PodPending, "0.0.0.0", "TCP"), onTwo, byPod},
		{"a hostPort on loopback", pod(corev1.PodRunning, "127.0.0.1", "TCP"), onBoth, ""},
		{"a hostPort of another protocol", pod(corev1.PodRunning, "", "UDP"), onBoth, ""},
		{"a pod that has ended", pod(corev1.PodSucceeded, "", "TCP"), onBoth, ""},
		{"an older Service", func(s *scene) { s.addRival(1) }, "", byRival},
		{"a newer Service", func(s *scene) { s.addRival(200) }, onBoth, ""},
		{"a newer Service that has it", func(s *scene) { give(s.addRival(200), onOne) }, onTwo, byRival},
		{"a Service that no longer wants it", func(s *scene) {
			rival := s.addRival(1)
			give(rival, onOne)
			rival.Spec.Ports[0].Port = 81
		}, onBoth, ""},
		{"an older Service with no local endpoint", func(s *scene) {
			s.addRival(1).Spec.ExternalTrafficPolicy = corev1.ServiceExternalTrafficPolicyLocal
		}, "", byRival},
		{"a NodePort", func(s *scene) { s.addRival(200).Spec.Ports[0].NodePort = 80 }, "", byRival},
		{"a health check", func(s *scene) { s.addRival(200).Spec.HealthCheckNodePort = 80 }, "", "the health check of"},
		{"externalIPs", func(s *scene) { s.addRival(200).Spec.ExternalIPs = []string{onOne} }, onTwo, byRival},
		{"another class of load balancer", func(s *scene) {
			rival := s.addRival(1)
			rival.Spec.LoadBalancerClass = new("other")
			rival.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{IP: onOne}}
		}, onTwo, byRival},
		{"a node behind the same router", func(s *scene) {
			addAddress(s.one, corev1.NodeExternalIP, "203.0.113.1")
			addAddress(s.two, corev1.NodeExternalIP, "203.0.113.1")
			s.one.Annotations[join.ListenersAnnotation] = `{"80/TCP":"nginx"}`
		}, "", "on two is held by nginx"},
		{"on many nodes", func(s *scene) {
			for i := 3; i <= 5; i++ {
				s.nodes = append(s.nodes, readyNode(fmt.Sprint("z", i), fmt.Sprint("192.0.2.", i)))
			}
			port(6443)(s)
		}, "", "on z3 is held by the Kubernetes API; and 2 more"},
	})
}

func TestWhichAddressesAreGiven(t *testing.T) {
	endpoint := func(namespace string, ready, terminating bool) func(*scene) {
		conditions := discoveryv1.EndpointConditions{Ready: &ready, Terminating: &terminating}
		return func(s *scene) { s.addEndpoint(namespace, "two", conditions) }
	}
	const noEndpoint = "no qualifying node has a ready endpoint"
	checkPlacements(t, []placement{
		{"external ones first, and each once", func(s *scene) {
			addAddress(s.one, corev1.NodeExternalIP, "203.0.113.1")
			addAddress(s.two, corev1.NodeExternalIP, "203.0.113.1")
		}, "203.0.113.1," + onBoth, ""},
		{"none that is unusable", func(s *scene) {
			addAddress(s.one, corev1.NodeInternalIP, "127.0.0.1")
			addAddress(s.one, corev1.NodeExternalIP, "one.example")
		}, onBoth, ""},
		{"the first family first", (*scene).dualStack, "2001:db8::1," + onBoth, ""},
		{"a family that no node has", func(s *scene) {
			s.web.Spec.IPFamilies[0] = corev1.IPv6Protocol
		}, "", "no qualifying node has an address of its IP family"},
		{"a ready local endpoint", endpoint("default", true, false), onTwo, ""},
		{"a draining local endpoint", endpoint("default", false, true), onTwo, ""},
		{"an endpoint that is not ready", endpoint("default", false, false), "", noEndpoint},
		{"a namesake's endpoint", endpoint("other", true, false), "", noEndpoint},
		{"source ranges of both families", func(s *scene) {
			s.dualStack()
			s.web.Spec.LoadBalancerSourceRanges = []string{"10.0.0.0/8", "fd00::/8"}
		}, "2001:db8::1," + onBoth, ""},
		{"source ranges of one family of two", func(s *scene) {
			s.dualStack()
			s.web.Spec.LoadBalancerSourceRanges = []string{"10.0.0.0/8"}
		}, onBoth, "only IPv4 is served"},
		{"source ranges of the wrong family", func(s *scene) {
			s.web.Spec.LoadBalancerSourceRanges = []string{"fd00::/8"}
		}, "", "no range of the Service's IP family"},
		{"source ranges in the annotation", func(s *scene) {
			s.web.Annotations[corev1.AnnotationLoadBalancerSourceRangesKey] = "10.0.0.0/8"
		}, "", "cannot be enforced"},
	})
}
