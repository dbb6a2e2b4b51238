package corefile

import (
	"context"
	"encoding/json"
	"sync"
	"time"

	clog "github.com/coredns/coredns/plugin/pkg/log"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
)

// publisher writes the problems to the ConfigMap that knarr status reads.
type publisher struct {
	mu sync.Mutex
	// published is nil until a write has succeeded, since an earlier pod may have left problems there.
	published *string
}

// publish does not hold up DNS. A write that fails is made again at the next call.
func (p *publisher) publish(problems string) {
	if !p.mu.TryLock() {
		return
	}
	go func() {
		defer p.mu.Unlock()
		if p.published != nil && *p.published == problems {
			return
		}
		if err := writeStatus(problems); err == nil {
			p.published = &problems
		} else if problems != "" {
			clog.Warningf("cannot tell knarr status about coredns-custom for now: %v", err)
		}
	}()
}

func writeStatus(problems string) error {
	config, err := rest.InClusterConfig()
	if err != nil {
		return err
	}
	client, err := corev1.NewForConfig(config)
	if err != nil {
		return err
	}
	patch, err := json.Marshal(map[string]map[string]string{"data": {"problems": problems}})
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	configMaps := client.ConfigMaps(metav1.NamespaceSystem)
	_, err = configMaps.Patch(ctx, "coredns-status", types.MergePatchType, patch, metav1.PatchOptions{})
	return err
}
