package netcheck

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/kubernetes"

	"knarr/internal/base/kubeclient"
)

const (
	ownLabel       = "knarr.io/network-check"
	serviceAccount = "probe"
	apiTimeout     = 15 * time.Second
	// lifetime outlasts any check. It ends the pods of one that was killed.
	lifetime = 15 * time.Minute
)

// inNamespace runs work in a new namespace and removes that, even if ctx ends.
func inNamespace(ctx context.Context, client kubernetes.Interface, work func(namespace string) error) (err error) {
	name := "knarr-check-" + rand.String(8)
	// If this call were cancelled, the namespace could appear after its removal.
	steady, cancel := context.WithTimeout(context.WithoutCancel(ctx), apiTimeout)
	defer cancel()
	created, err := client.CoreV1().Namespaces().Create(steady, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
		Name: name,
		// For the probes in the hosts' networks.
		Labels: map[string]string{ownLabel: "true", "pod-security.kubernetes.io/enforce": "privileged"},
	}}, metav1.CreateOptions{})
	if err != nil {
		return fmt.Errorf("create a namespace for the probes: %w", err)
	}
	defer func() { err = errors.Join(err, removeNamespace(ctx, client, name)) }()

	// The default account appears only later.
	account := &corev1.ServiceAccount{
		ObjectMeta: metav1.ObjectMeta{Name: serviceAccount}, AutomountServiceAccountToken: new(false),
	}
	if _, err := client.CoreV1().ServiceAccounts(name).Create(steady, account, metav1.CreateOptions{}); err != nil {
		return fmt.Errorf("create an account for the probes: %w", err)
	}
	return errors.Join(removeAbandoned(steady, client, created.CreationTimestamp.Time), work(name))
}

// removeAbandoned cleans up after checks that were killed. now is the server's time.
func removeAbandoned(ctx context.Context, client kubernetes.Interface, now time.Time) error {
	all, err := client.CoreV1().Namespaces().List(ctx, metav1.ListOptions{LabelSelector: ownLabel})
	if err != nil {
		return fmt.Errorf("look for earlier checks' namespaces: %w", err)
	}
	for _, namespace := range all.Items {
		if namespace.DeletionTimestamp == nil && now.Sub(namespace.CreationTimestamp.Time) > lifetime {
			err = errors.Join(err, removeNamespace(ctx, client, namespace.Name))
		}
	}
	return err
}

func removeNamespace(ctx context.Context, client kubernetes.Interface, name string) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), apiTimeout)
	defer cancel()
	err := client.CoreV1().Namespaces().Delete(ctx, name, metav1.DeleteOptions{})
	if kubeclient.IgnoreNotFound(err) != nil {
		return fmt.Errorf("remove the probes: %w: run `knarr kubectl delete namespace %s`", err, name)
	}
	return nil
}
