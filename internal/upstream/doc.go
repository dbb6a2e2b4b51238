// Package upstream embeds Kubernetes' daemons: the apiserver, the controller-manager,
// the scheduler, the kubelet and kube-proxy. No other package imports k8s.io/kubernetes,
// so the others compile and test in seconds.
package upstream
