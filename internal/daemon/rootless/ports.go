package rootless

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"strconv"
	"strings"

	"github.com/rootless-containers/rootlesskit/v2/pkg/api/client"
	"github.com/rootless-containers/rootlesskit/v2/pkg/port"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"

	"knarr/internal/base/kubeclient"
	"knarr/internal/protocol/balanced"
)

// privilegedShift moves a port that the user may not listen on, as k3s does.
const privilegedShift = 10000

const kubeletPort = 10250

// Ports forwards the host's ports into the namespaces.
type Ports struct {
	// Address is the host's to listen on; zero means all.
	Address netip.Addr
	// Lowest is the first port that the user may listen on.
	Lowest int
}

// HostPorts must be called outside the namespaces.
func HostPorts(address netip.Addr) Ports {
	lowest, err := strconv.Atoi(read("/proc/sys/net/ipv4/ip_unprivileged_port_start"))
	if err != nil {
		lowest = 1024
	}
	return Ports{address, lowest}
}

func (p Ports) spec(protocol string, number int, inside netip.Addr) port.Spec {
	spec := port.Spec{Proto: strings.ToLower(protocol), ParentIP: "0.0.0.0", ParentPort: number, ChildPort: number}
	if p.Address.IsValid() {
		spec.ParentIP = p.Address.String()
	}
	if inside.IsValid() {
		spec.ChildIP = inside.String()
	}
	if number < p.Lowest {
		spec.ParentPort += privilegedShift
	}
	return spec
}

// ForwardAPI also keeps the kubeconfig's 127.0.0.1 working.
func (p Ports) ForwardAPI(ctx context.Context, number int) error {
	if number < p.Lowest {
		return fmt.Errorf("an ordinary user may not listen on port %d: change --https-listen-port", number)
	}
	kit, err := client.New(apiSocket())
	if err != nil {
		return err
	}
	loopback := netip.AddrFrom4([4]byte{127, 0, 0, 1})
	addresses := []netip.Addr{p.Address}
	if p.Address.IsValid() && !p.Address.IsUnspecified() && p.Address != loopback {
		addresses = append(addresses, loopback)
	}
	for _, address := range addresses {
		_, err := kit.PortManager().AddPort(ctx, Ports{Address: address}.spec("tcp", number, netip.Addr{}))
		if err != nil {
			return fmt.Errorf("the API cannot listen (%w): stop what holds the port, or change --https-listen-port", err)
		}
	}
	return nil
}

// ForwardServices keeps the pod network's UDP ports, the TCP ports for sharing images, and those of
// NodePort and LoadBalancer Services, forwarded to the node's address until ctx ends.
func (p Ports) ForwardServices(
	ctx context.Context, log *slog.Logger, api kubernetes.Interface, node netip.Addr, podNetwork, sharing []int,
) error {
	kit, err := client.New(apiSocket())
	if err != nil {
		return err
	}
	factory := informers.NewSharedInformerFactory(api, 0)
	services := factory.Core().V1().Services()
	changes := services.Informer()
	factory.Start(ctx.Done())
	return kubeclient.Reconcile(ctx, log, "the host's ports", func() error {
		wanted := map[port.Spec]bool{}
		for _, number := range podNetwork {
			wanted[p.spec("udp", number, node)] = true
		}
		if len(podNetwork) > 0 {
			// Monitoring reaches other nodes' kubelets the same way.
			wanted[p.spec("tcp", kubeletPort, node)] = true
			for _, number := range sharing {
				wanted[p.spec("tcp", number, node)] = true
			}
		}
		// Listing a cache cannot fail.
		all, _ := services.Lister().List(labels.Everything())
		for _, service := range all {
			for _, entry := range service.Spec.Ports {
				if entry.Protocol == corev1.ProtocolSCTP {
					continue
				}
				// The node cannot see the client's address, so a NodePort with source ranges stays closed.
				if _, restricted := balanced.SourceRanges(service); entry.NodePort != 0 && !restricted {
					wanted[p.spec(string(entry.Protocol), int(entry.NodePort), node)] = true
				}
				if len(service.Status.LoadBalancer.Ingress) > 0 {
					wanted[p.spec(string(entry.Protocol), int(entry.Port), node)] = true
				}
			}
		}
		return converge(ctx, log, kit.PortManager(), wanted)
	}, changes)
}

// converge leaves the API's ports alone, which name no address inside.
func converge(ctx context.Context, log *slog.Logger, manager port.Manager, wanted map[port.Spec]bool) error {
	present, problems := manager.ListPorts(ctx)
	if problems != nil {
		return problems
	}
	for _, forwarded := range present {
		if !wanted[forwarded.Spec] && forwarded.Spec.ChildIP != "" {
			problems = errors.Join(problems, manager.RemovePort(ctx, forwarded.ID))
		}
		delete(wanted, forwarded.Spec)
	}
	for spec := range wanted {
		if _, err := manager.AddPort(ctx, spec); err != nil {
			problems = errors.Join(problems, err)
		} else {
			log.Info(fmt.Sprintf("the host's port %d/%s leads to the node's %d",
				spec.ParentPort, spec.Proto, spec.ChildPort))
		}
	}
	return problems
}
