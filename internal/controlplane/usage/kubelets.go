package usage

import (
	"context"
	"errors"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	listers "k8s.io/client-go/listers/core/v1"

	"knarr/internal/base/kubeclient"
)

const (
	// freshFor is how long a result serves all requests. A kubelet has nothing newer any sooner.
	freshFor = shortestWindow
	// keepFor is how long a result stands in for one that is late. After that, nothing of the node is in memory.
	keepFor = time.Minute
	// patience is how long a request waits while no kubelet answers.
	patience = 3 * time.Second
	// fetchTimeout is longer, so that a slow kubelet's answer is there for the next request.
	fetchTimeout = 15 * time.Second
)

var (
	errSilent = errors.New("its kubelet has stopped reporting to the API")
	errLate   = errors.New("its kubelet has not answered yet")
)

// result is a reading, or the reason why there is none.
type result struct {
	reading
	err error
}

// kubelets reads nodes on demand. Requests share each read.
type kubelets struct {
	nodes listers.NodeLister
	get   KubeletGetter

	mu     sync.Mutex
	states map[string]*nodeState
}

type nodeState struct {
	last              result
	started, finished time.Time
	fetching          bool
	// wasSlow says that the last read took longer than a request would wait.
	wasSlow bool
	waiters []chan<- struct{}
}

func newKubelets(nodes listers.NodeLister, get KubeletGetter) *kubelets {
	return &kubelets{nodes: nodes, get: get, states: map[string]*nodeState{}}
}

// read returns a result for each node, whose names must be distinct.
func (k *kubelets) read(ctx context.Context, names []string) map[string]result {
	results, states := map[string]result{}, map[string]*nodeState{}
	answers, expected := make(chan struct{}, len(names)), 0
	k.mu.Lock()
	for _, name := range names {
		if err := k.check(name); err != nil {
			results[name] = result{err: err}
			continue
		}
		state := k.refresh(name)
		states[name] = state
		if state.fetching && !state.wasSlow && time.Since(state.started) < patience {
			state.waiters = append(state.waiters, answers)
			expected++
		}
	}
	k.mu.Unlock()

	await(ctx, answers, expected)

	k.mu.Lock()
	defer k.mu.Unlock()
	for name, state := range states {
		results[name] = state.last
	}
	return results
}

// check rules out a node that is known to be gone.
func (k *kubelets) check(name string) error {
	node, err := k.nodes.Get(name)
	if err != nil {
		return err
	}
	if ready, found := kubeclient.NodeCondition(node, corev1.NodeReady); found && ready.Status == corev1.ConditionUnknown {
		return errSilent
	}
	return nil
}

// await goes on for as long as answers keep coming, since a large cluster takes a while.
func await(ctx context.Context, answers <-chan struct{}, expected int) {
	for range expected {
		select {
		case <-answers:
		case <-time.After(patience):
			return
		case <-ctx.Done():
			return
		}
	}
}

// refresh starts a read if one is due. The caller holds the lock.
func (k *kubelets) refresh(name string) *nodeState {
	state := k.states[name]
	if state == nil {
		state = &nodeState{last: result{err: errLate}}
		k.states[name] = state
	}
	if !state.fetching && time.Since(state.finished) >= freshFor {
		state.fetching, state.started = true, time.Now()
		go k.update(name, state)
	}
	return state
}

func (k *kubelets) update(name string, state *nodeState) {
	ctx, cancel := context.WithTimeout(context.Background(), fetchTimeout)
	defer cancel()
	found, err := fetch(ctx, k.get, name)

	k.mu.Lock()
	defer k.mu.Unlock()
	for _, waiter := range state.waiters {
		waiter <- struct{}{}
	}
	*state = nodeState{last: result{found, err}, finished: time.Now(), wasSlow: time.Since(state.started) >= patience}
	time.AfterFunc(keepFor, func() { k.expire(name) })
}

func (k *kubelets) expire(name string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if state := k.states[name]; state != nil && !state.fetching && time.Since(state.finished) >= keepFor {
		delete(k.states, name)
	}
}
