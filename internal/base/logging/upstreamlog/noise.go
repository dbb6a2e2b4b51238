package upstreamlog

// routineErrors are logged as errors by upstream in a healthy cluster.
func routineErrors() []string {
	return []string{
		"the object has been modified; please apply your changes to the latest version",
		"context canceled",
		// A container that the kubelet asks about has just been removed.
		"an error occurred when try to find container",
		// The pod has no cgroup yet, or none any more.
		"failed to read memory cgroup",
		"collecting metrics for",
		// etcd says this of each listener that it closes.
		"setting up serving from embedded etcd failed",
		"is not as new as written version",
		// The allocator saw a new Node twice, and gives the second range back.
		"node updates may not change podCIDR",
		// A pod whose claim has just been made, or that has just been deleted.
		"Status after running PostFilter plugins",
		"no relationship found between node",
		// One side of an exec or log stream hung up first.
		"Error proxying data from",
		"Error on socket receive",
		// Server-side apply refuses an object, and its client is told why.
		"failed to create typed patch object",
		// On a restricted host, which knarr has reported already.
		"Failed to ensure process in container with oom score",
	}
}

// startUpErrors are expected while components wait for each other. They show
// if they still occur once the process has settled.
func startUpErrors() []string {
	return []string{
		"The manifest file is empty, ignoring",
		`namespaces "kube-system" not found`,
		"Failed to set rlimit on max file handles",
		"Unable to register mirror pod because node is not registered yet",
		"checkpoint is not found",
		"no API server IP addresses were listed in storage",
		// A metrics-server is registered before its pod runs.
		"metrics.k8s.io",
		`no endpoints available for service "metrics-server"`,
		"no imagefs label for configured runtime",
		"Error updating node status, will retry",
		"Failed to list existing sets",
		"Found stale data, removed previous endpoints",
		"cni plugin not initialized",
		"Skipping pod synchronization",
		"Image garbage collection failed once",
		"invalid capacity 0 on image filesystem",
		"failed to get summary stats",
		// The kubelet has not registered its Node yet.
		`error updating CSINode annotation: timed out waiting for the condition; caused by: nodes "`,
		"No need to create a mirror pod, since failed to get node info",
		"Error getting the current node from lister",
		"Failed to get node when trying to set owner ref",
	}
}
