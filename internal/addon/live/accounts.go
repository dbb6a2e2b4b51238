package live

import (
	"context"
	"fmt"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/transport"

	k3sv1 "knarr/pkg/apis/k3s/v1"
)

// Account names a ServiceAccount. The zero value stands for knarr's own rights.
type Account struct{ Namespace, Name string }

// String gives NAMESPACE/NAME, or "" for the zero value.
func (a Account) String() string {
	if a.Name == "" {
		return ""
	}
	return a.Namespace + "/" + a.Name
}

// As returns a Cluster that creates, changes and deletes objects as an account, also in dry
// runs. It keeps its own rights to look at the cluster, as it must to find what holds data.
func (c *Cluster) As(account Account) (*Cluster, error) {
	acting := *c
	acting.writer = c.dynamic
	if account.Name == "" {
		return &acting, nil
	}
	// The API adds the groups of a ServiceAccount.
	user := transport.ImpersonationConfig{UserName: "system:serviceaccount:" + account.Namespace + ":" + account.Name}
	connection := *c.http
	connection.Transport = transport.NewImpersonatingRoundTripper(user, c.http.Transport)
	var err error
	acting.writer, err = dynamic.NewForConfigAndClient(c.api, &connection)
	return &acting, err
}

// Read returns an object if an account may read it, or nil if there is none.
func (c *Cluster) Read(ctx context.Context, as Account, ref k3sv1.ObjectReference) (*Object, error) {
	acting, err := c.As(as)
	if err != nil {
		return nil, err
	}
	target, err := acting.Locate(schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind), ref.Namespace, ref.Name)
	if err != nil {
		return nil, err
	}
	return target.getWith(ctx, target.client)
}

// IsAdmin reports whether an account may do everything.
func (c *Cluster) IsAdmin(ctx context.Context, account Account) (bool, error) {
	acting, err := c.As(account)
	if err != nil {
		return false, err
	}
	everything := map[string]any{"verb": "*", "group": "*", "resource": "*"}
	review := &Object{Object: map[string]any{"spec": map[string]any{"resourceAttributes": everything}}}
	review.SetGroupVersionKind(authorizationv1.SchemeGroupVersion.WithKind("SelfSubjectAccessReview"))
	reviews := acting.writer.Resource(authorizationv1.SchemeGroupVersion.WithResource("selfsubjectaccessreviews"))
	answer, err := reviews.Create(ctx, review, metav1.CreateOptions{})
	if err != nil {
		return false, fmt.Errorf("ask for the rights of the ServiceAccount %s: %w", account, err)
	}
	allowed, _, err := unstructured.NestedBool(answer.Object, "status", "allowed")
	return allowed, err
}

// CreateNamespace makes a Namespace that no Addon owns, so that it is never pruned.
func (c *Cluster) CreateNamespace(ctx context.Context, name string, labels map[string]string) error {
	namespace := &Object{}
	namespace.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("Namespace"))
	namespace.SetName(name)
	namespace.SetLabels(labels)
	_, err := c.writer.Resource(corev1.SchemeGroupVersion.WithResource("namespaces")).
		Create(ctx, namespace, metav1.CreateOptions{FieldManager: fieldManager})
	return err
}
