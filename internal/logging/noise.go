package logging

// routineErrors are logged as errors by upstream in a healthy cluster.
func routineErrors() []string {
	return []string{
		"the object has been modified; please apply your changes to the latest version",
		"context canceled",
	}
}

// startUpErrors are expected while components wait for each other. They show
// if they still occur after settleTime.
func startUpErrors() []string {
	return []string{
		"cni plugin not initialized",
		"Skipping pod synchronization",
		"Image garbage collection failed once",
		"invalid capacity 0 on image filesystem",
		"failed to get summary stats",
		"Error getting the current node from lister",
		"Failed to get node when trying to set owner ref",
	}
}
