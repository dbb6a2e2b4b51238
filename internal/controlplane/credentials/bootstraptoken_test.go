package credentials

import (
	"context"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
)

// oneSecret stands for an API that holds the last Secret created.
type oneSecret struct {
	typedcorev1.SecretInterface
	secret *corev1.Secret
}

func (o *oneSecret) Create(_ context.Context, secret *corev1.Secret, _ metav1.CreateOptions) (*corev1.Secret, error) {
	secret.Data = map[string][]byte{}
	for key, value := range secret.StringData {
		secret.Data[key] = []byte(value)
	}
	o.secret = secret
	return secret, nil
}

func (o *oneSecret) Get(_ context.Context, name string, _ metav1.GetOptions) (*corev1.Secret, error) {
	if name != o.secret.Name {
		return nil, apierrors.NewNotFound(corev1.Resource("secrets"), name)
	}
	return o.secret, nil
}

func TestValidBootstrapTokens(t *testing.T) {
	const created = "abcdef.0123456789abcdef"
	unchanged := func(*corev1.Secret) {}
	for _, c := range []struct {
		name, given string
		change      func(*corev1.Secret)
		want        bool
	}{
		{"as created", created, unchanged, true},
		{"a wrong secret", "abcdef.0123456789abcdee", unchanged, false},
		{"another ID", "zzzzzz.0123456789abcdef", unchanged, false},
		{"only the ID", "abcdef", unchanged, false},
		{"expired", created, func(s *corev1.Secret) { s.Data["expiration"] = []byte("2020-01-01T00:00:00Z") }, false},
		{"being deleted", created, func(s *corev1.Secret) { s.DeletionTimestamp = new(metav1.Now()) }, false},
		{"another type", created, func(s *corev1.Secret) { s.Type = corev1.SecretTypeOpaque }, false},
		{"not for joining", created, func(s *corev1.Secret) { delete(s.Data, "usage-bootstrap-authentication") }, false},
	} {
		held := &oneSecret{}
		store := BootstrapTokens{held}
		if err := store.Create(t.Context(), created, time.Hour, ""); err != nil {
			t.Fatal(err)
		}
		c.change(held.secret)
		if got, err := store.Valid(t.Context(), c.given); got != c.want || err != nil {
			t.Errorf("%s: got %t, %v", c.name, got, err)
		}
	}
}
