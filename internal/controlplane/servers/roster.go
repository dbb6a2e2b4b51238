package servers

import (
	"cmp"
	"context"
	"log/slog"
	"reflect"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/informers"
	coordinationinformers "k8s.io/client-go/informers/coordination/v1"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"knarr/internal/base/kubeclient"
)

// Roster is a live view of the servers.
type Roster struct {
	client  kubernetes.Interface
	records coreinformers.ConfigMapInformer
	nodes   coreinformers.NodeInformer
	leases  coordinationinformers.LeaseInformer
}

// Watch returns once the view is filled. It lasts as long as ctx.
func Watch(ctx context.Context, client kubernetes.Interface) (*Roster, error) {
	factory := func(only informers.SharedInformerOption) informers.SharedInformerFactory {
		return informers.NewSharedInformerFactoryWithOptions(client, time.Minute,
			informers.WithNamespace(metav1.NamespaceSystem), only)
	}
	r := &Roster{
		client:  client,
		records: factory(kubeclient.OnlyLabelled(recordLabel)).Core().V1().ConfigMaps(),
		nodes:   factory(kubeclient.OnlyLabelled(RoleLabel)).Core().V1().Nodes(),
		leases:  factory(kubeclient.OnlyNamed(leaseName)).Coordination().V1().Leases(),
	}
	for _, source := range r.sources() {
		go source.RunWithContext(ctx)
	}
	return r, kubeclient.Await(ctx, func() bool { return true }, r.sources()...)
}

func (r *Roster) sources() []cache.SharedInformer {
	return []cache.SharedInformer{r.records.Informer(), r.nodes.Informer(), r.leases.Informer()}
}

// View is the servers by name, and the elected one.
type View struct {
	Servers []Server
	Leader  string
}

// Find returns the zero Server for a name that is not on the roster.
func (v View) Find(name string) Server {
	if i := slices.IndexFunc(v.Servers, func(s Server) bool { return s.Name == name }); i >= 0 {
		return v.Servers[i]
	}
	return Server{}
}

// View returns the current state of the caches.
func (r *Roster) View() (view View) {
	// Listing a cache cannot fail.
	records, _ := r.records.Lister().List(labels.Everything())
	for _, record := range records {
		server := serverOf(record)
		// Without a Node, nothing shows that a server has stopped, so it counts as up.
		server.Up = server.Agentless
		if node, absent := r.nodes.Lister().Get(server.Name); absent == nil && !server.Agentless {
			server.Node = node.UID
			// A kubelet that reports at all shows that its server runs, network or not.
			server.Up = kubeclient.NodeReadiness(node) != corev1.ConditionUnknown
		}
		view.Servers = append(view.Servers, server)
	}
	slices.SortFunc(view.Servers, func(a, b Server) int { return cmp.Compare(a.Name, b.Name) })
	lease, absent := r.leases.Lister().Leases(metav1.NamespaceSystem).Get(leaseName)
	if absent == nil && lease.Spec.HolderIdentity != nil {
		view.Leader = *lease.Spec.HolderIdentity
	}
	return view
}

// OnChange calls changed whenever the view differs from the last, until ctx ends.
func (r *Roster) OnChange(ctx context.Context, log *slog.Logger, changed func()) error {
	var last View
	return kubeclient.Reconcile(ctx, log, "the list of servers", func() error {
		if view := r.View(); !reflect.DeepEqual(view, last) {
			last = view
			changed()
		}
		return nil
	}, r.sources()...)
}
