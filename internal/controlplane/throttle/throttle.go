// Package throttle slows and refuses large writes to the API while the host's memory runs out.
package throttle

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/endpoints/handlers/responsewriters"
	"k8s.io/client-go/kubernetes/scheme"

	"knarr/internal/base/retry"
	"knarr/internal/host"
)

const (
	// costPerByte allows for the copies that decoding, the store, the caches and the watchers make.
	costPerByte = 16
	// settleTime is how long a write takes to show in the host's memory.
	settleTime        = time.Second
	retryAfterSeconds = 2
)

// Writes admits a large write only while there is memory for it. It reads the host's memory when one comes.
type Writes struct {
	log     *slog.Logger
	read    func() host.Memory
	enabled atomic.Bool

	mu     sync.Mutex
	memory host.Memory
	readAt time.Time
	// spent is the cost of the writes admitted since readAt.
	spent int64
}

// New returns a throttle that admits everything until Enable is called, so that a server can always start.
func New(log *slog.Logger, read func() host.Memory) *Writes { return &Writes{log: log, read: read} }

// Enable begins to throttle.
func (t *Writes) Enable() { t.enabled.Store(true) }

// Wrap must go inside the filters that authenticate and authorize.
func (t *Writes) Wrap(api http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if t.enabled.Load() && canWait(request) {
			if size := bodySize(request); size >= largeBody {
				if memory, admitted := t.admit(request.Context(), size*costPerByte); !admitted {
					t.refuse(w, request, memory)
					return
				}
			}
		}
		api.ServeHTTP(w, request)
	})
}

// admit waits once for earlier writes to settle, if only they stand in the way.
func (t *Writes) admit(ctx context.Context, cost int64) (host.Memory, bool) {
	memory, admitted, wait := t.spend(cost)
	if !admitted && cost <= memory.Spare() && retry.Pause(ctx, wait) {
		memory, admitted, _ = t.spend(cost)
	}
	return memory, admitted
}

func (t *Writes) spend(cost int64) (memory host.Memory, admitted bool, untilNextReading time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if time.Since(t.readAt) >= settleTime {
		t.memory, t.readAt, t.spent = t.read(), time.Now(), 0
	}
	admitted = t.spent+cost <= t.memory.Spare()
	if admitted {
		t.spent += cost
	}
	return t.memory, admitted, settleTime - time.Since(t.readAt)
}

func (t *Writes) refuse(w http.ResponseWriter, request *http.Request, memory host.Memory) {
	t.log.Warn("the API refuses large writes, because memory is short: " + host.MemoryCure)
	// A client that is cut off while it sends may never read the answer.
	_, _ = io.CopyN(io.Discard, request.Body, largestBody)
	message := fmt.Sprintf("the server has too little memory for a write this large (%s): %s", memory, host.MemoryCure)
	responsewriters.ErrorNegotiated(apierrors.NewTooManyRequests(message, retryAfterSeconds),
		scheme.Codecs, schema.GroupVersion{Version: "v1"}, w, request)
}
