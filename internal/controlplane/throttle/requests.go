package throttle

import (
	"bufio"
	"io"
	"net/http"
	"slices"
	"strings"

	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/endpoints/request"
)

const (
	// largeBody is above nearly all pods and workloads.
	largeBody = 16 << 10
	// largestBody is the API's own limit.
	largestBody = 3 << 20
	// streamedBody is taken for the size of a large body that does not declare one.
	streamedBody = 1 << 20
)

// canWait reports whether a request writes an object that the cluster can run without.
func canWait(r *http.Request) bool {
	info, _ := request.RequestInfoFrom(r.Context())
	if info == nil || !info.IsResourceRequest || info.Subresource != "" ||
		!slices.Contains([]string{"create", "update", "patch"}, info.Verb) {
		return false
	}
	switch info.APIGroup {
	case "coordination.k8s.io", "authentication.k8s.io", "authorization.k8s.io":
		return false
	}
	caller, known := request.UserFrom(r.Context())
	return known && !isKubernetes(caller)
}

// isKubernetes picks out the components that keep pods running, and that finish deletions.
func isKubernetes(caller user.Info) bool {
	if account, found := strings.CutPrefix(caller.GetName(), "system:serviceaccount:kube-system:"); found {
		// The controllers' accounts share this namespace with those that install HelmCharts.
		return !strings.HasPrefix(account, "helm-")
	}
	return slices.Contains(caller.GetGroups(), user.NodesGroup) ||
		slices.Contains([]string{user.APIServerUser, user.KubeControllerManager, user.KubeScheduler}, caller.GetName())
}

// bodySize looks at the start of a body whose length is not declared, and leaves it to be read.
func bodySize(r *http.Request) int64 {
	if r.ContentLength >= 0 {
		return min(r.ContentLength, largestBody)
	}
	buffered := bufio.NewReaderSize(r.Body, largeBody)
	r.Body = struct {
		io.Reader
		io.Closer
	}{buffered, r.Body}
	// A body that has failed fails again for its next reader.
	if start, _ := buffered.Peek(largeBody); len(start) < largeBody {
		return int64(len(start))
	}
	return streamedBody
}
