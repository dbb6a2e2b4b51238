package kubeclient

import corev1 "k8s.io/api/core/v1"

// NodeCondition returns a Node's condition of one type. If the Node has none, its status is unknown.
func NodeCondition(node *corev1.Node, wanted corev1.NodeConditionType) (_ corev1.NodeCondition, found bool) {
	for _, condition := range node.Status.Conditions {
		if condition.Type == wanted {
			return condition, true
		}
	}
	return corev1.NodeCondition{Type: wanted, Status: corev1.ConditionUnknown}, false
}

// NodeReadiness is the status of a Node's condition Ready. It is unknown while the kubelet does not report.
func NodeReadiness(node *corev1.Node) corev1.ConditionStatus {
	ready, _ := NodeCondition(node, corev1.NodeReady)
	return ready.Status
}
