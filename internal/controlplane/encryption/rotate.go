package encryption

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"knarr/internal/base/retry"
	"knarr/internal/store/datastore"
	"knarr/internal/store/vault"
)

// keptKeys includes the key before the newest, for a write that was under way at the change.
const keptKeys = 2

const failureDelay = 30 * time.Second

// Rotator runs on one server at a time. All its progress is in the vault, so
// another takes over at any step.
type Rotator struct {
	Log     *slog.Logger
	Vault   vault.Vault
	Client  kubernetes.Interface
	Servers func() []string
}

// Run advances rotations until ctx ends.
func (r Rotator) Run(ctx context.Context) error {
	return r.Vault.Follow(ctx, r.Log, "the rotation of the encryption key", func(state vault.State) error {
		return r.advance(ctx, state.Encryption)
	})
}

func (r Rotator) advance(ctx context.Context, seen vault.Encryption) error {
	next, pending := map[vault.Stage]vault.Stage{
		vault.StagePrepare:   vault.StageRotate,
		vault.StageRotate:    vault.StageReencrypt,
		vault.StageReencrypt: vault.StageFinished,
	}[seen.Stage]
	if !pending {
		return nil
	}
	if lagging := Lagging(seen, r.Servers()); len(lagging) > 0 {
		return fmt.Errorf("%s must load it; for a server that is gone for good, delete its Node",
			strings.Join(lagging, ", "))
	}
	if seen.Stage == vault.StageReencrypt {
		if err := r.reencrypt(ctx, seen.Keys[0]); err != nil {
			return err
		}
		r.Log.Info("all Secrets are encrypted with " + seen.Keys[0].Name)
	}
	_, err := r.Vault.Update(ctx, func(state *vault.State) error {
		now := &state.Encryption
		if now.Stage != seen.Stage || now.Keys[0].Name != seen.Keys[0].Name {
			// Another rotation has started meanwhile.
			return nil
		}
		now.Stage = next
		if next == vault.StageFinished {
			now.Keys = now.Keys[:min(len(now.Keys), keptKeys)]
		}
		return nil
	})
	return err
}

// reencrypt rewrites the Secrets that have an older key. It succeeds only once a scan of the datastore finds none.
func (r Rotator) reencrypt(ctx context.Context, key vault.EncryptionKey) error {
	stale, err := r.staleSecrets(ctx, key)
	for _, secret := range stale {
		namespace, name, _ := strings.Cut(secret, "/")
		secrets := r.Client.CoreV1().Secrets(namespace)
		// The apiserver writes an unchanged object again if its key is old.
		current, failure := secrets.Get(ctx, name, metav1.GetOptions{})
		if failure == nil {
			_, failure = secrets.Update(ctx, current, metav1.UpdateOptions{})
		}
		if failure != nil && !apierrors.IsNotFound(failure) && !apierrors.IsConflict(failure) && err == nil {
			err = fmt.Errorf("the Secret %s: %w", secret, failure)
		}
	}
	if err != nil {
		// Each try reads the whole datastore.
		r.Log.Warn("cannot encrypt all Secrets again yet: " + err.Error())
		retry.Pause(ctx, failureDelay)
	} else if len(stale) > 0 {
		err = errors.New("the Secrets have been written again, and are being checked")
	}
	return err
}

func (r Rotator) staleSecrets(ctx context.Context, key vault.EncryptionKey) (stale []string, err error) {
	mark := fmt.Appendf(nil, "k8s:enc:%s:v1:%s:", key.Provider, key.Name)
	prefix := r.Vault.Store.APIPrefix() + "secrets/"
	err = r.Vault.Store.Export(ctx, func(dump datastore.Dump) error {
		for record, err := range dump.Records {
			if err != nil {
				return err
			}
			if secret, is := strings.CutPrefix(record.Key, prefix); is && !bytes.HasPrefix(record.Value, mark) {
				stale = append(stale, secret)
			}
		}
		return nil
	})
	return stale, err
}
