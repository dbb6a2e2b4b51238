// Package netcheck measures the pod network with probe pods, and names the
// likely cause of what fails.
package netcheck

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"knarr/internal/protocol/wire"
)

// MaxStartTimeout keeps a check, which starts pods twice, within their lifetime.
const MaxStartTimeout = lifetime / 3

// Options narrow a check.
type Options struct {
	// Nodes are the names to check; none means all, up to MaxNodes.
	Nodes        []string
	StartTimeout time.Duration
	Progress     io.Writer
}

// Run checks a cluster. If only the clean-up fails, it returns both a report
// and an error.
func Run(ctx context.Context, api *rest.Config, options Options) (report *Report, err error) {
	client, err := kubernetes.NewForConfig(api)
	if err != nil {
		return nil, err
	}
	limited, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	all, err := client.CoreV1().Nodes().List(limited, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("list the nodes: %w", err)
	}
	if len(all.Items) == 0 {
		return nil, errors.New("the cluster has no nodes: join one first")
	}
	nodes, err := choose(all.Items, options.Nodes)
	if err != nil {
		return nil, err
	}
	err = inNamespace(ctx, client, func(namespace string) error {
		dns, err := survey(ctx, probes{api, client, namespace, options.StartTimeout}, nodes, options.Progress)
		if ctx.Err() != nil {
			return errors.New("interrupted")
		}
		if err == nil {
			report = diagnose(nodes, dns)
			report.ClusterNodes = len(all.Items)
		}
		return err
	})
	return report, err
}

// survey fills in the nodes' measurements.
func survey(ctx context.Context, p probes, nodes []*node, progress io.Writer) (clusterDNS, error) {
	fmt.Fprintf(progress, "starting probe pods in the namespace %s\n", p.namespace)
	together(usable(nodes), func(n *node) {
		pod, err := p.start(ctx, probePod(n.name))
		if err != nil {
			n.fault = problem(probeFailed, "the probe pod did not start: "+err.Error(),
				"read knarr's log on that host; a slow one needs a longer --timeout")
			return
		}
		n.pod, n.podIPs = pod.Name, addressesOf(pod)
	})
	dns, err := findDNS(ctx, p.client)
	if err != nil {
		return dns, err
	}

	started := usable(nodes)
	together(started, func(n *node) {
		plan := wire.Plan{DNS: true, DNSPods: dns.pods}
		for _, pair := range pairs(started) {
			if pair.from == n {
				plan.Pods = append(plan.Pods, netip.AddrPortFrom(pair.to.podIPs[pair.family], wire.Port))
			}
		}
		var err error
		n.results, err = p.measure(ctx, n.pod, plan)
		if err != nil {
			n.fault = problem(probeFailed, "the server cannot run a command in the probe pod: "+err.Error(),
				"read knarr's log on that host, and check its link to the server")
		}
	})
	investigate(ctx, p, slices.DeleteFunc(pairs(usable(nodes)), func(pair pair) bool { return !pair.dead() }), progress)
	return dns, nil
}

// investigate looks below the pod network, at both ends of each dead path.
func investigate(ctx context.Context, p probes, dead []pair, progress io.Writer) {
	targets := map[*node][]netip.AddrPort{}
	var involved []*node
	for _, pair := range dead {
		for from, to := range map[*node]*node{pair.from: pair.to, pair.to: pair.from} {
			if !slices.Contains(involved, from) {
				involved = append(involved, from)
			}
			for _, addr := range []netip.Addr{to.ends[pair.family].host, to.ends[pair.family].bridge} {
				target := netip.AddrPortFrom(addr, to.kubeletPort)
				if addr.IsValid() && !slices.Contains(targets[from], target) {
					targets[from] = append(targets[from], target)
				}
			}
		}
	}
	if len(involved) > 0 && ctx.Err() == nil {
		fmt.Fprintln(progress, "some pods cannot reach each other: probing from their hosts")
	}
	together(involved, func(n *node) {
		n.heard = p.heard(ctx, n.pod)
		var results wire.Results
		pod, err := p.start(ctx, hostProbePod(n.name))
		if err == nil {
			results, err = p.measure(ctx, pod.Name, wire.Plan{Hosts: targets[n]})
		}
		n.hosts = results.Hosts
		if err != nil && ctx.Err() == nil {
			n.hostFault = problem(probeFailed, "the probe in the host's network failed: "+err.Error(),
				"allow host-network pods in the check's namespace for a closer diagnosis")
		}
	})
}

func addressesOf(pod *corev1.Pod) map[Family]netip.Addr {
	var addresses []string
	for _, address := range pod.Status.PodIPs {
		addresses = append(addresses, address.IP)
	}
	return byFamily(addresses)
}

func usable(nodes []*node) []*node {
	return slices.DeleteFunc(slices.Clone(nodes), func(n *node) bool { return n.fault != nil })
}

func together(nodes []*node, work func(*node)) {
	var running sync.WaitGroup
	for _, n := range nodes {
		running.Go(func() { work(n) })
	}
	running.Wait()
}
