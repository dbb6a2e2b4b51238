package servers

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"knarr/internal/base/kubeclient"
	"knarr/internal/base/retry"
)

// arrivalTime is how long a new server may take to register its Node.
const arrivalTime = 10 * time.Minute

// ErrRetired says that the other servers no longer count this one.
var ErrRetired = errors.New("this server's Node was deleted")

// Stay notes the Node that this server has at its start, and returns ErrRetired once its record is gone.
func (r *Roster) Stay(ctx context.Context, log *slog.Logger, self string) error {
	noted := false
	return kubeclient.Reconcile(ctx, log, "this server's record", func() error {
		switch own := r.View().Find(self); {
		case own.Name == "":
			_, err := recordsOf(r.client).Get(ctx, recordPrefix+self, metav1.GetOptions{})
			if !apierrors.IsNotFound(err) {
				return err
			}
			return retry.Permanent(ErrRetired)
		case own.Node != "" && !noted:
			_, err := recordsOf(r.client).Patch(ctx, recordPrefix+self, types.MergePatchType,
				fmt.Appendf(nil, `{"data":{"nodeUID":%q}}`, own.Node), metav1.PatchOptions{})
			noted = err == nil
			return err
		}
		return nil
	}, r.records.Informer(), r.nodes.Informer())
}

// WasRetired reports whether the others have dropped a server that had announced itself.
// One that has lost its record in another way still has its Node.
func WasRetired(ctx context.Context, client kubernetes.Interface, name string) (bool, error) {
	all, err := List(ctx, client)
	if err != nil || len(all) == 0 || (View{Servers: all}).Find(name).Name != "" {
		return false, err
	}
	_, err = client.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
	return apierrors.IsNotFound(err), kubeclient.IgnoreNotFound(err)
}

// Retire drops each server whose Node has been deleted or has never come, until
// ctx ends. release frees what else the server holds, or says why it cannot yet.
func (r *Roster) Retire(ctx context.Context, log *slog.Logger, release func(context.Context, Server) error) error {
	events := kubeclient.Events(ctx, r.client, "servers")
	awaited, refusals := map[string]time.Time{}, map[string]string{}
	return kubeclient.Reconcile(ctx, log, "the removal of a server", func() (problems error) {
		all := r.View().Servers
		for _, server := range all {
			if (server.Node != "" || server.Agentless) && !server.IsLeaving(server.Node) || len(all) == 1 {
				delete(awaited, server.Name)
				continue
			}
			if awaited[server.Name].IsZero() {
				awaited[server.Name] = time.Now()
			}
			if !server.IsLeaving(server.Node) && server.NodeUID == "" && time.Since(awaited[server.Name]) < arrivalTime {
				continue
			}
			removed, err := r.retire(ctx, server, release)
			if removed {
				delete(awaited, server.Name)
				log.Info("removed the server " + server.Name + ", whose Node was deleted or never came")
			}
			if err != nil && refusals[server.Name] != err.Error() {
				refusals[server.Name] = err.Error()
				node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: server.Name}}
				events.Event(node, corev1.EventTypeWarning, "ServerKept", err.Error())
			}
			problems = errors.Join(problems, err)
		}
		return problems
	}, r.records.Informer(), r.nodes.Informer())
}

func (r *Roster) retire(
	ctx context.Context, server Server, release func(context.Context, Server) error,
) (removed bool, err error) {
	// The cache also lacks a Node that has only lost its label.
	node, err := r.client.CoreV1().Nodes().Get(ctx, server.Name, metav1.GetOptions{})
	if !apierrors.IsNotFound(err) && (err != nil || !server.IsLeaving(node.UID)) {
		return false, err
	}
	if err := release(ctx, server); err != nil {
		return false, fmt.Errorf("%s stays a server for now: %w", server.Name, err)
	}
	err = r.client.CoreV1().Nodes().Delete(ctx, server.Name, metav1.DeleteOptions{})
	if kubeclient.IgnoreNotFound(err) != nil {
		return false, err
	}
	err = recordsOf(r.client).Delete(ctx, recordPrefix+server.Name, metav1.DeleteOptions{})
	return err == nil, kubeclient.IgnoreNotFound(err)
}
