package netcheck

import (
	"context"
	"fmt"
	"net/netip"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"knarr/internal/protocol/wire"
)

const (
	dnsService = "kube-dns"
	maxDNSPods = 8
)

// clusterDNS is what the API says about the DNS Service.
type clusterDNS struct {
	// addresses is empty if there is no such Service.
	addresses    []string
	pods         []netip.Addr
	scaledToZero bool
}

func findDNS(ctx context.Context, client kubernetes.Interface) (dns clusterDNS, err error) {
	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	service, err := client.CoreV1().Services(metav1.NamespaceSystem).Get(ctx, dnsService, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return dns, nil
	}
	if err != nil {
		return dns, fmt.Errorf("read the DNS Service: %w", err)
	}
	dns.addresses = service.Spec.ClusterIPs
	all, err := client.DiscoveryV1().EndpointSlices(metav1.NamespaceSystem).List(ctx, metav1.ListOptions{
		LabelSelector: "kubernetes.io/service-name=" + dnsService,
	})
	if err != nil {
		return dns, fmt.Errorf("list the DNS pods: %w", err)
	}
	for _, slice := range all.Items {
		for _, endpoint := range slice.Endpoints {
			for _, addr := range byFamily(endpoint.Addresses) {
				if ready := endpoint.Conditions.Ready; (ready == nil || *ready) && len(dns.pods) < maxDNSPods {
					dns.pods = append(dns.pods, addr)
				}
			}
		}
	}
	// Another DNS server need not have this Deployment.
	scale, err := client.AppsV1().Deployments(metav1.NamespaceSystem).GetScale(ctx, "coredns", metav1.GetOptions{})
	dns.scaledToZero = err == nil && scale.Spec.Replicas == 0
	return dns, nil
}

func failedLookup(lookups []wire.Lookup) (wire.Lookup, bool) {
	for _, lookup := range lookups {
		if lookup.Error != "" {
			return lookup, true
		}
	}
	return wire.Lookup{}, false
}

func (d clusterDNS) explain(results wire.Results) *Problem {
	const kubeletCure = "check --cluster-dns and the kubelet's settings"
	switch lookup, failed := failedLookup(results.DNS); {
	case !failed:
		return nil
	case lookup.Server == "":
		return problem(dnsMisconfigured, lookup.Error, kubeletCure)
	case lookup.Answered:
		return problem(dnsMisconfigured,
			fmt.Sprintf("DNS at %s answers %s for %s", lookup.Server, lookup.Error, lookup.Name),
			"check that the Corefile serves --cluster-domain, "+
				"and read `knarr kubectl -n kube-system logs deployment/coredns`")
	case len(d.addresses) == 0:
		return problem(dnsDown, "DNS is down: there is no Service kube-dns in kube-system",
			"take coredns out of --disable, or install a DNS server at "+lookup.Server)
	case !slices.Contains(d.addresses, lookup.Server):
		return problem(dnsMisconfigured,
			fmt.Sprintf("pods ask %s, which does not answer and is not the Service kube-dns", lookup.Server),
			kubeletCure)
	case len(d.pods) == 0 && d.scaledToZero:
		return problem(dnsDown, "DNS is down: the Deployment coredns is scaled to zero",
			"run `knarr kubectl -n kube-system scale deployment coredns --replicas=1`")
	case len(d.pods) == 0:
		return problem(dnsDown, "DNS is down: the Service kube-dns has no ready pod",
			"see `knarr kubectl -n kube-system describe pods -l k8s-app=kube-dns`")
	case results.DNSPodAnswers:
		return problem(dnsUnreachable,
			fmt.Sprintf("a DNS pod answers directly, but not through its Service at %s", lookup.Server),
			"look for kube-proxy's errors in knarr's log on that host, and check that br_netfilter is loaded; "+
				"with vxlan, try turning checksum offload off")
	}
	return problem(dnsUnreachable, "the DNS pods are ready but cannot be reached",
		"repair any broken path to their node first; "+
			"then look for a NetworkPolicy in kube-system, or a firewall that drops forwarded packets")
}
