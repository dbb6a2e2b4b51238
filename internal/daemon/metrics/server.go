package metrics

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"knarr/internal/store/datastore"
	"knarr/internal/store/snapshot"
	k3sv1 "knarr/pkg/apis/k3s/v1"
	"knarr/pkg/daemons/config"
)

// ForServer adds what the control plane knows.
func ForServer(control *config.Control, name string, api *rest.Config, tunnels func() map[string]int) {
	register("addon_state", "1 for the state that an add-on is in.", []string{"addon", "state"},
		func(ctx context.Context, report sample) {
			client, err := k3sv1.NewClient(api)
			if err != nil {
				return
			}
			if all, err := client.List(ctx, metav1.ListOptions{}); err == nil {
				for _, addon := range all.Items {
					report(1, addon.Name, string(addon.Status.State))
				}
			}
		})
	register("datastore_size_bytes", "The size of SQLite's or embedded etcd's database.", []string{"kind"},
		func(_ context.Context, report sample) {
			if _, size, err := datastore.LocalFile(control); err == nil {
				report(float64(size), string(datastore.KindOf(control)))
			}
		})
	forSnapshots(snapshot.Keeper{Control: control, Node: name})
	register("tunnels", "A node's open tunnels to this server.", []string{"node"},
		func(_ context.Context, report sample) {
			for node, count := range tunnels() {
				report(float64(count), node)
			}
		})
}
