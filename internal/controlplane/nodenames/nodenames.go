// Package nodenames ties each node name to the host that first took it, by a
// password that the host made up.
package nodenames

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
)

// The Secret's name, type and key are k3s's.
const (
	secretSuffix = ".node-password.k3s"
	secretType   = "k3s.cattle.io/node-password"
	hashKey      = "hash"
	// registerTime is how long a name is held for a Node that has not appeared.
	registerTime = 10 * time.Minute
)

// ErrTaken says that another host has the name.
var ErrTaken = errors.New("the name belongs to another host")

// Registry holds the claims.
type Registry struct {
	client  kubernetes.Interface
	secrets typedcorev1.SecretInterface
}

// New returns the registry.
func New(client kubernetes.Interface) Registry {
	return Registry{client, client.CoreV1().Secrets(metav1.NamespaceSystem)}
}

// hash needs no stretching, as the passwords are random and long.
func hash(password string) []byte {
	return fmt.Appendf(nil, "sha256:%x", sha256.Sum256([]byte(password)))
}

func matches(claim *corev1.Secret, password string) bool {
	return subtle.ConstantTimeCompare(claim.Data[hashKey], hash(password)) == 1
}

// Holds reports whether the host with this password has the name now.
func (r Registry) Holds(ctx context.Context, name, password string) (bool, error) {
	claim, lapsed, err := r.claimOn(ctx, name)
	return claim != nil && !lapsed && matches(claim, password), err
}

// Claim gives a free name to the host with this password. With force it gives
// any name.
func (r Registry) Claim(ctx context.Context, name, password string, force bool) error {
	claim, lapsed, err := r.claimOn(ctx, name)
	switch {
	case err != nil:
		return err
	case claim == nil:
	case !lapsed && matches(claim, password):
		return nil
	case !lapsed && !force:
		return ErrTaken
	default:
		if err := r.release(ctx, claim); err != nil {
			return err
		}
	}
	_, err = r.secrets.Create(ctx, &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: name + secretSuffix},
		Type:       secretType, Immutable: new(true), Data: map[string][]byte{hashKey: hash(password)},
	}, metav1.CreateOptions{})
	return err
}

// claimOn does not wait for the garbage collector to notice a deleted Node.
func (r Registry) claimOn(ctx context.Context, name string) (claim *corev1.Secret, lapsed bool, err error) {
	claim, err = r.secrets.Get(ctx, name+secretSuffix, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, false, nil
	}
	if err != nil {
		return nil, false, err
	}
	node, err := r.client.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return claim, len(claim.OwnerReferences) > 0 || time.Since(claim.CreationTimestamp.Time) > registerTime, nil
	}
	if err != nil {
		return nil, false, err
	}
	return claim, false, r.bind(ctx, claim, node)
}

// bind makes the Node the claim's owner, so that they are deleted together.
func (r Registry) bind(ctx context.Context, claim *corev1.Secret, node *corev1.Node) error {
	if len(claim.OwnerReferences) == 1 && claim.OwnerReferences[0].UID == node.UID {
		return nil
	}
	claim.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID}}
	bound, err := r.secrets.Update(ctx, claim, metav1.UpdateOptions{})
	if err == nil {
		*claim = *bound
	}
	return err
}

func (r Registry) release(ctx context.Context, claim *corev1.Secret) error {
	err := r.secrets.Delete(ctx, claim.Name, *metav1.NewPreconditionDeleteOptions(string(claim.UID)))
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
