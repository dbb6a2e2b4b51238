package credentials

import (
	"context"
	"crypto/subtle"
	"errors"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/cluster-bootstrap/token/api"
	"k8s.io/cluster-bootstrap/token/util"
	"k8s.io/cluster-bootstrap/util/secrets"
)

// BootstrapToken describes an expiring join token without its secret.
type BootstrapToken struct {
	ID          string    `json:"id"`
	Expires     time.Time `json:"expires,omitzero"`
	Description string    `json:"description,omitempty"`
}

// BootstrapTokens holds a cluster's expiring join tokens, in kubeadm's form of Secret.
type BootstrapTokens struct{ secrets typedcorev1.SecretInterface }

// NewBootstrapTokens returns the tokens of the client's cluster.
func NewBootstrapTokens(client kubernetes.Interface) BootstrapTokens {
	return BootstrapTokens{client.CoreV1().Secrets(metav1.NamespaceSystem)}
}

// GenerateBootstrapToken returns a random token.
func GenerateBootstrapToken() (string, error) { return util.GenerateBootstrapToken() }

// Create stores a token. With a zero lifetime it never expires.
func (s BootstrapTokens) Create(ctx context.Context, token string, lifetime time.Duration, description string) error {
	if !util.IsValidBootstrapToken(token) {
		return errors.New("a token is 6 and then 16 lower-case letters and digits, joined by a dot: " +
			"`knarr token generate` makes one")
	}
	id, secret, _ := strings.Cut(token, ".")
	data := map[string]string{
		api.BootstrapTokenIDKey: id, api.BootstrapTokenSecretKey: secret,
		api.BootstrapTokenDescriptionKey: description, api.BootstrapTokenUsageAuthentication: "true",
	}
	if lifetime > 0 {
		data[api.BootstrapTokenExpirationKey] = time.Now().Add(lifetime).UTC().Format(time.RFC3339)
	}
	_, err := s.secrets.Create(ctx, &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: util.BootstrapTokenSecretName(id)},
		Type:       api.SecretTypeBootstrapToken,
		StringData: data,
	}, metav1.CreateOptions{})
	return err
}

// List describes every token.
func (s BootstrapTokens) List(ctx context.Context) ([]BootstrapToken, error) {
	all, err := s.secrets.List(ctx, metav1.ListOptions{FieldSelector: "type=" + string(api.SecretTypeBootstrapToken)})
	if err != nil {
		return nil, err
	}
	var infos []BootstrapToken
	for _, secret := range all.Items {
		expires, _ := time.Parse(time.RFC3339, secrets.GetData(&secret, api.BootstrapTokenExpirationKey))
		infos = append(infos, BootstrapToken{
			ID:          secrets.GetData(&secret, api.BootstrapTokenIDKey),
			Expires:     expires,
			Description: secrets.GetData(&secret, api.BootstrapTokenDescriptionKey),
		})
	}
	return infos, nil
}

// Delete removes a token, given whole or by its ID, and returns the ID.
func (s BootstrapTokens) Delete(ctx context.Context, token string) (string, error) {
	id, _, _ := strings.Cut(token, ".")
	if !util.IsValidBootstrapTokenID(id) {
		return "", errors.New("that is not a token or its ID: `knarr token list` shows the IDs")
	}
	return id, s.secrets.Delete(ctx, util.BootstrapTokenSecretName(id), metav1.DeleteOptions{})
}

// Valid reports whether a token exists, may be used to join and has not expired.
func (s BootstrapTokens) Valid(ctx context.Context, token string) (bool, error) {
	if !util.IsValidBootstrapToken(token) {
		return false, nil
	}
	id, given, _ := strings.Cut(token, ".")
	secret, err := s.secrets.Get(ctx, util.BootstrapTokenSecretName(id), metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	return secret.Type == api.SecretTypeBootstrapToken && secret.DeletionTimestamp == nil &&
		subtle.ConstantTimeCompare(secret.Data[api.BootstrapTokenSecretKey], []byte(given)) == 1 &&
		secrets.GetData(secret, api.BootstrapTokenUsageAuthentication) == "true" &&
		!secrets.HasExpired(secret, time.Now()), nil
}
