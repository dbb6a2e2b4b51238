//go:build faults

package faults

import (
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
)

type verb int

const (
	get verb = iota
	// list is a read too, but the apiserver serves it from its cache.
	list
	put
	swap
	verbs
)

const (
	registers    = 3
	initialValue = "initial"
	unanswered   = math.MaxInt64
)

// access is one use of a register, which is a ConfigMap. No value is written twice.
type access struct {
	verb            verb
	register        string
	expected, value string
}

func (a access) reads() bool { return a.verb == get || a.verb == list }

type history struct {
	start      time.Time
	mu         sync.Mutex
	operations []porcupine.Operation
}

func registerName(number int) string { return fmt.Sprint("register-", number) }

func newHistory(t *testing.T, configMaps typedcorev1.ConfigMapInterface) *history {
	for number := range registers {
		register := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: registerName(number)},
			Data: map[string]string{"value": initialValue}}
		_, err := configMaps.Create(t.Context(), register, metav1.CreateOptions{})
		must(t, err)
	}
	return &history{start: time.Now()}
}

// use records one client's accesses until ctx ends.
func (h *history) use(ctx context.Context, random dice, configMaps typedcorev1.ConfigMapInterface) {
	lastRead := map[string]string{}
	for ctx.Err() == nil {
		time.Sleep(random.within(100 * time.Millisecond))
		a := access{verb: verb(random.IntN(int(verbs))), register: registerName(random.IntN(registers)), value: rand.Text()}
		a.expected = lastRead[a.register]
		called := time.Since(h.start)
		err := a.send(ctx, configMaps)
		operation := porcupine.Operation{Input: a, Call: int64(called), Return: int64(time.Since(h.start))}
		switch {
		case a.reads() && err != nil:
			continue
		case a.reads():
			lastRead[a.register] = a.value
		case err != nil:
			operation.Return = unanswered
		}
		h.mu.Lock()
		h.operations = append(h.operations, operation)
		h.mu.Unlock()
	}
}

// send leaves what a read has found in value.
func (a *access) send(ctx context.Context, configMaps typedcorev1.ConfigMapInterface) error {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	patch := fmt.Sprintf(`{"op":"replace","path":"/data/value","value":%q}`, a.value)
	switch a.verb {
	case get:
		found, err := configMaps.Get(ctx, a.register, metav1.GetOptions{})
		if err == nil {
			a.value = found.Data["value"]
		}
		return err
	case list:
		found, err := configMaps.List(ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + a.register})
		if a.value = "absent"; err == nil && len(found.Items) == 1 {
			a.value = found.Items[0].Data["value"]
		}
		return err
	case swap:
		patch = fmt.Sprintf(`{"op":"test","path":"/data/value","value":%q},%s`, a.expected, patch)
	}
	_, err := configMaps.Patch(ctx, a.register, types.JSONPatchType, []byte("["+patch+"]"), metav1.PatchOptions{})
	return err
}

// effective leaves out the failed writes whose value nobody has read. Whether they took effect makes no difference.
func (h *history) effective() []porcupine.Operation {
	seen := map[string]bool{}
	for _, operation := range h.operations {
		if a := operation.Input.(access); a.reads() {
			seen[a.value] = true
		}
	}
	return slices.DeleteFunc(slices.Clone(h.operations), func(o porcupine.Operation) bool {
		return o.Return == unanswered && !seen[o.Input.(access).value]
	})
}

func linearizable(operations []porcupine.Operation) porcupine.CheckResult {
	return porcupine.CheckOperationsTimeout(porcupine.Model{
		Partition: func(all []porcupine.Operation) [][]porcupine.Operation {
			byRegister := map[string][]porcupine.Operation{}
			for _, operation := range all {
				register := operation.Input.(access).register
				byRegister[register] = append(byRegister[register], operation)
			}
			return slices.Collect(maps.Values(byRegister))
		},
		Init: func() any { return initialValue },
		Step: func(state, input, _ any) (bool, any) {
			a := input.(access)
			return a.verb == put || a.verb == swap && state == a.expected || a.reads() && state == a.value, a.value
		},
	}, operations, 5*time.Minute)
}

func TestTheCheckerSeesAnomalies(t *testing.T) {
	for name, c := range map[string]struct {
		accesses []access
		want     porcupine.CheckResult
	}{
		"a sound history": {[]access{{verb: put, value: "a"}, {verb: swap, expected: "a", value: "b"},
			{verb: list, value: "b"}}, porcupine.Ok},
		"a stale read": {[]access{{verb: put, value: "a"}, {verb: get, value: initialValue}}, porcupine.Illegal},
		"a lost update": {[]access{{verb: swap, expected: initialValue, value: "a"},
			{verb: swap, expected: initialValue, value: "b"}}, porcupine.Illegal},
	} {
		var operations []porcupine.Operation
		for i, a := range c.accesses {
			operations = append(operations, porcupine.Operation{Input: a, Call: int64(2 * i), Return: int64(2*i + 1)})
		}
		if got := linearizable(operations); got != c.want {
			t.Errorf("%s: %s, want %s", name, got, c.want)
		}
	}
}
