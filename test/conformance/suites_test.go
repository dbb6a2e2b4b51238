//go:build conformance

package conformance

import (
	"errors"
	"regexp"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

const (
	conformance   = `\[Conformance\]`
	networkPolicy = `Netpol .*\[Feature:NetworkPolicy\]`
)

func TestUpstreamConformance(t *testing.T) {
	c := startCluster(t)
	c.runAll(newResults(t, "conformance"), c.choose(conformance), 5)
}

func TestUpstreamNetworkPolicy(t *testing.T) {
	c := startCluster(t)
	c.runAll(newResults(t, "network-policy"), c.choose(networkPolicy), 2)
}

// TestSample has specs that lean on the parts that knarr supplies or sets up.
func TestSample(t *testing.T) {
	sample := []string{
		"Aggregator Should be able to support",
		"AdmissionWebhook .* should mutate configmap",
		"CustomResourceConversionWebhook .* should be able to convert from CR v1 to CR v2",
		"CustomResourcePublishOpenAPI .* works for CRD with validation schema",
		"Watchers should receive events on concurrent watches in same order",
		"Servers with support for API chunking should return chunks",
		"Garbage collector should delete pods created by rc when not orphaning",
		"ServiceAccounts ServiceAccountIssuerDiscovery",
		"Deployment RollingUpdateDeployment",
		"DNS should provide DNS for services",
		"Services should be able to create a functioning NodePort service",
		"Services should have session affinity work for service with type clusterIP",
		"Networking Granular Checks: Pods should function for intra-pod communication: udp",
		"HostPort validates that there is no conflict",
		"Proxy version v1 should proxy through a service and a pod",
		"Pods should support remote command execution over websockets",
		"Kubectl logs logs should be able to retrieve and filter logs",
		"Security Context when creating containers with AllowPrivilegeEscalation",
		"Sysctls .* should support sysctls",
		"Subpath Atomic writer volumes should support subpaths with secret pod",
	}
	c := startCluster(t)
	all := c.list(conformance)
	var chosen []spec
	for _, pattern := range sample {
		i := slices.IndexFunc(all, func(s spec) bool { return regexp.MustCompile(pattern).MatchString(s.Name) })
		if i < 0 {
			t.Fatalf("upstream has no spec like %q: choose another", pattern)
		}
		chosen = append(chosen, all[i])
	}
	c.runAll(newResults(t, "sample"), chosen, 3)
}

// whyNotRun is empty unless a spec needs an image that cannot be built from Go modules and Debian's packages,
// or a protocol that this kernel lacks.
func whyNotRun(name string) string {
	if strings.Contains(name, "ImageVolume should succeed with pod and pull policy of Always") {
		return `the spec wants "Alpine Linux" in the image's /etc/os-release, and there is no Alpine base image to build on`
	}
	if strings.Contains(name, "[Feature:SCTPConnectivity]") && kernelLacksSCTP() {
		return "this kernel has no SCTP, so the spec's servers cannot listen"
	}
	return ""
}

func kernelLacksSCTP() bool {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, unix.IPPROTO_SCTP)
	if err == nil {
		_ = unix.Close(socket) // nothing was written to it
	}
	return errors.Is(err, unix.EPROTONOSUPPORT)
}
