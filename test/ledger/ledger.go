// Package ledger writes to a cluster while faults happen, and then checks that
// it holds all that it acknowledged and nothing that was never sent.
package ledger

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"knarr/test/lab"
)

const (
	label          = "ledger"
	absent         = ""
	requestTimeout = 5 * time.Second
	// pace leaves the processor to the cluster.
	pace = 40 * time.Millisecond
)

// Ledger writes Secrets, so that encryption is on their path too.
type Ledger struct {
	id      string
	stop    context.CancelFunc
	running sync.WaitGroup

	mu sync.Mutex
	// possible has each Secret's acknowledged value, and after it that of a write with no answer.
	possible     map[string][]string
	revisions    map[string]bool
	acknowledged int
	refusal      error
	reused       []string
}

// New returns an empty ledger.
func New() *Ledger {
	return &Ledger{id: strings.ToLower(rand.Text()[:8]), stop: func() {}, possible: map[string][]string{},
		revisions: map[string]bool{}}
}

// Start has this many writers use each client, in place of any earlier ones.
func (l *Ledger) Start(t lab.T, writers int, clients ...kubernetes.Interface) *Ledger {
	l.Stop()
	ctx, stop := context.WithCancel(context.Background())
	l.stop = stop
	t.Cleanup(l.Stop)
	for _, client := range clients {
		for range writers {
			l.running.Go(func() {
				for ctx.Err() == nil {
					l.writeOne(ctx, client.CoreV1().Secrets(metav1.NamespaceDefault))
				}
			})
		}
	}
	return l
}

// Stop ends the writers.
func (l *Ledger) Stop() {
	l.stop()
	l.running.Wait()
}

// writeOne creates a Secret, changes it, and deletes most. It gives the Secret
// up at the first failure, since that write could still take effect at any time.
func (l *Ledger) writeOne(ctx context.Context, secrets typedcorev1.SecretInterface) {
	name := l.id + "-" + strings.ToLower(rand.Text()[:12])
	lasts := l.attempt(ctx, name, rand.Text(), func(ctx context.Context, value string) (*corev1.Secret, error) {
		secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{label: l.id}},
			StringData: map[string]string{"value": value}}
		return secrets.Create(ctx, secret, metav1.CreateOptions{})
	}) && l.attempt(ctx, name, rand.Text(), func(ctx context.Context, value string) (*corev1.Secret, error) {
		return secrets.Patch(ctx, name, types.MergePatchType, fmt.Appendf(nil, `{"stringData":{"value":%q}}`, value),
			metav1.PatchOptions{})
	})
	if kept := name[len(name)-1] < 'f'; lasts && !kept {
		l.attempt(ctx, name, absent, func(ctx context.Context, _ string) (*corev1.Secret, error) {
			return nil, secrets.Delete(ctx, name, metav1.DeleteOptions{})
		})
	}
}

func (l *Ledger) attempt(ctx context.Context, name, value string,
	send func(context.Context, string) (*corev1.Secret, error)) bool {
	time.Sleep(pace)
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	stored, err := send(ctx, value)

	l.mu.Lock()
	defer l.mu.Unlock()
	if l.possible[name] == nil {
		l.possible[name] = []string{absent}
	}
	if err != nil {
		l.possible[name], l.refusal = append(l.possible[name], value), err
		return false
	}
	l.possible[name], l.refusal = []string{value}, nil
	l.acknowledged++
	if stored != nil {
		if l.revisions[stored.ResourceVersion] {
			l.reused = append(l.reused, stored.ResourceVersion)
		}
		l.revisions[stored.ResourceVersion] = true
	}
	return true
}

// Progress counts the acknowledged writes, and gives the latest write's error.
func (l *Ledger) Progress() (acknowledged int, refusal error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.acknowledged, l.refusal
}

// AwaitMore waits for further writes to be acknowledged.
func (l *Ledger) AwaitMore(t lab.T) {
	t.Helper()
	before, _ := l.Progress()
	lab.Eventually(t, "writes to be acknowledged", func() error {
		if now, refusal := l.Progress(); now < before+20 {
			return errors.Join(fmt.Errorf("%d since", now-before), refusal)
		}
		return nil
	})
}

// Verify stops the writers, and compares what each client reads with the ledger.
func (l *Ledger) Verify(t lab.T, clients ...kubernetes.Interface) {
	t.Helper()
	l.Stop()
	for _, client := range clients {
		var list *corev1.SecretList
		lab.Eventually(t, "the ledger's Secrets", func() (err error) {
			list, err = client.CoreV1().Secrets(metav1.NamespaceDefault).List(context.Background(),
				metav1.ListOptions{LabelSelector: label + "=" + l.id})
			return err
		})
		if faults := l.compare(list.Items); len(faults) > 0 {
			t.Fatalf("%d faults in %d acknowledged writes, such as:\n%s", len(faults), l.acknowledged,
				strings.Join(faults[:min(len(faults), 10)], "\n"))
		}
	}
}

func (l *Ledger) compare(secrets []corev1.Secret) (faults []string) {
	stored := map[string]string{}
	for _, secret := range secrets {
		if stored[secret.Name] = string(secret.Data["value"]); l.possible[secret.Name] == nil {
			faults = append(faults, secret.Name+" was never written")
		}
	}
	for name, possible := range l.possible {
		if !slices.Contains(possible, stored[name]) {
			faults = append(faults, fmt.Sprintf("%s holds %q, and not one of %q", name, stored[name], possible))
		}
	}
	for _, revision := range l.reused {
		faults = append(faults, "two writes got the revision "+revision)
	}
	return faults
}
